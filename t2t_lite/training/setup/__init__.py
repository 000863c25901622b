"""Prepares a run: its hparams, its data, and the weights that it starts from."""
