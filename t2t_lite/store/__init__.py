"""Data and model directories on disk: manifests, weights and atomic writes."""
