"""`T2TModel` and the bodies, each with its hparams sets."""
