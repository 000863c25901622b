"""Beam search, greedy search and sampling over one step function. No model is imported here."""
