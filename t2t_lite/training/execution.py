"""TEMPORARY."""

from t2t_lite.training.config import RuntimeConfig

__all__: list[str] = []

Execution = RuntimeConfig
