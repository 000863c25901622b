"""Decides what a run trains: its hparams, and the weights that it starts from."""
