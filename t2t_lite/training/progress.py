"""TEMPORARY."""

from t2t_lite.training.state import DivergedError as DivergedError

__all__: list[str] = []
