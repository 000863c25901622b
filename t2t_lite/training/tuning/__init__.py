"""Hyperparameter tuning, as `t2t-tune` does it."""
