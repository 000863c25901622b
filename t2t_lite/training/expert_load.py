"""TEMPORARY."""

from t2t_lite.training.report.expert_load import ExpertLoad as ExpertLoad

__all__: list[str] = []
