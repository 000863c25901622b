"""Keras layers that own their weights and take plain arguments."""
