"""TEMPORARY."""

from t2t_lite.hparam_specs import Range as Rule
from t2t_lite.hparam_specs import between

__all__: list[str] = []
_KEPT = Rule, between
