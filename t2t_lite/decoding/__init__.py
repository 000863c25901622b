"""Beam search, greedy search and sampling over one step function. It knows no model."""
