"""Searches for good hparams: what `t2t-tune` does."""
