"""T2T's registry functions. They warn of whatever a class defines that does not work here."""

import logging
from collections.abc import Callable
from typing import Any

from t2t_lite import registry
from t2t_lite.compat.shims import Unsupported, tf1_reason
from t2t_lite.errors import UserError

# Members of a T2T problem that t2t-lite never uses.
_UNUSED_HOOKS = (
    "all_metrics_fns already_shuffled batch_size_means_tokens decode_example decode_hooks "
    "eval_hooks eval_metric_fns export_assets filepattern input_fn max_length "
    "multiprocess_generate prepare_to_generate preprocess serving_input_fn "
    "skip_random_fraction_when_training"
)

_log = logging.getLogger(__name__)


def _decorator(add: Callable[[str, Any], None]) -> Callable[..., Any]:
    """A decorator that works bare or with a name, and returns what it was given."""

    def register(entry_or_name: Any = None) -> Any:
        name = None if callable(entry_or_name) else entry_or_name

        def named(entry: Any) -> Any:
            add(name or registry.default_name(entry.__name__), entry)
            return entry

        return named(entry_or_name) if callable(entry_or_name) else named

    return register


@_decorator
def register_problem(name: str, cls: Any) -> None:
    registry.register_problem(name)(cls)
    if unused := [hook for hook in _UNUSED_HOOKS.split() if hasattr(cls, hook)]:
        _log.warning("%s defines %s, which t2t-lite does not use.", name, " and ".join(unused))
    if callable(getattr(cls, "is_generate_per_split", None)):
        # T2T never called this method, and took the method itself for true.
        if not cls().is_generate_per_split():
            _log.warning("%s.is_generate_per_split lacks @property: as in T2T, it is true.", name)
        cls.is_generate_per_split = True
    if not cls.eval_metrics.__module__.startswith("t2t_lite."):
        cls.eval_metrics = _filter_metrics(cls.eval_metrics)


def _filter_metrics(eval_metrics: Callable[[Any], list[str]]) -> Callable[[Any], list[str]]:
    def supported_metrics(problem: Any) -> list[str]:
        from t2t_lite.metrics.text import TEXT_METRICS
        from t2t_lite.metrics.tokens import TOKEN_METRICS

        known = {*TOKEN_METRICS, *(TEXT_METRICS if getattr(problem, "has_inputs", True) else ())}
        names = list(dict.fromkeys(eval_metrics(problem)))
        if unknown := [name for name in names if name not in known]:
            _log.warning("%s: t2t-lite does not report %s.", problem.name, " or ".join(unknown))
        return [name for name in names if name in known]

    return supported_metrics


@_decorator
def register_model(name: str, cls: Any) -> None:
    if not isinstance(cls, Unsupported):
        registry.register_model(name)(cls)
        return
    from t2t_lite.models.t2t_model import T2TModel

    reason = tf1_reason(f"The model {name}")
    _log.warning("%s", reason)

    def refuse(self: Any, *arguments: Any, **keywords: Any) -> None:
        raise UserError(reason)

    registry.register_model(name)(
        type(cls.__name__, (T2TModel,), {"__init__": refuse, "body": refuse})
    )
