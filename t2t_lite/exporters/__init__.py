"""Exports models to other runtimes, and folds batch norms."""
