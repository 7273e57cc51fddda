"""The Kubernetes shell around the controller: Sweeps in, Jobs, status and metrics out."""
