"""The Sweep model, its expansion, the controller, the store and the worker. No torch and no Kubernetes."""
