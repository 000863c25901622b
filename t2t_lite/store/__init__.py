"""Data and model directories on disk: manifests, checkpoints, locks and atomic writes."""
