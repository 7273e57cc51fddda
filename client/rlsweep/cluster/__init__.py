"""Sweeps in a cluster, reached with only a kubeconfig."""
