"""The ingress: verify, deduplicate, store, wake."""
