"""Modalities: the input embedding, output head and loss for each kind of data."""
