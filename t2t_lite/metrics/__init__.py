"""Scores of text and of predictions."""
