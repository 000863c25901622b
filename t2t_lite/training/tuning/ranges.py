"""The search space of hyperparameter tuning: the hparams to vary, and their ranges."""

import logging
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams, as_text, parse_overrides, split_assignments

_SCALES = {"linear": 1, "log": 2, "reverse_log": 3}

_log = logging.getLogger(__name__)


class _Range(NamedTuple):
    kind: str  # categorical, discrete, float or int.
    values: list  # The choices; or for float and int, the minimum and maximum.
    scale: int = _SCALES["linear"]


class RangedHParams:
    """A search space. A function registered with `register_ranged_hparams` gets one to fill.

    @registry.register_ranged_hparams
    def my_range(rhp):
        rhp.set_float("learning_rate_constant", 0.001, 0.03, scale=rhp.LOG_SCALE)
        rhp.set_discrete("batch_size", [512, 1024, 2048])
    """

    LINEAR_SCALE = _SCALES["linear"]
    #: Log-uniform: each doubling is as likely as the next.
    LOG_SCALE = _SCALES["log"]
    #: The same mirrored, so that values near the top are tried most finely.
    REVERSE_LOG_SCALE = _SCALES["reverse_log"]

    def __init__(self) -> None:
        self._ranges: dict[str, _Range] = {}

    def set_categorical(self, name: str, categories: Sequence[Any]) -> None:
        """Searches over unordered values."""
        self._set(name, _Range("categorical", list(categories)))

    def set_discrete(
        self, name: str, feasible_points: Sequence[Any], scale: int | None = None
    ) -> None:
        """Searches over ordered numbers. All are equally likely, whatever the `scale`."""
        self._set(name, _Range("discrete", sorted(feasible_points)))

    def set_float(
        self, name: str, min_val: float, max_val: float, scale: int | None = None
    ) -> None:
        self._set(name, _Range("float", [min_val, max_val], scale or self.LINEAR_SCALE))

    def set_int(self, name: str, min_val: int, max_val: int, scale: int | None = None) -> None:
        """Searches over integers. Both ends are included."""
        self._set(name, _Range("int", [min_val, max_val], scale or self.LINEAR_SCALE))

    def fix_select_params(self, hp: HParams) -> None:
        """Pins each name of `hp` to its value there, in place of any range."""
        self._ranges |= {name: _Range("discrete", [value]) for name, value in hp.values().items()}

    def _set(self, name: str, new: _Range) -> None:
        if old := self._ranges.get(name):
            if old.kind != new.kind:
                raise _RangeError(
                    f"The range of {name} is {old.kind}. It cannot become {new.kind}."
                )
            _log.warning("The range of %s is set again. The later one counts.", name)
        if not new.values:
            raise _RangeError(f"The range of {name} is empty. Give it some values.")
        if new.scale not in _SCALES.values():
            raise _RangeError(f"The range of {name} has no such scale as {new.scale!r}.")
        if new.kind in ("float", "int"):
            low, high = new.values
            if not -math.inf < low <= high < math.inf:
                raise _RangeError(f"The range of {name} is {low} to {high}. Put the least first.")
            if new.scale != self.LINEAR_SCALE and low <= 0:
                raise _RangeError(f"The range of {name} is on a log scale. Start it above 0.")
        self._ranges[name] = new


class SearchSpace(RangedHParams):
    """The ranges as the tuner uses them."""

    def parse(self, text: str, hparams: HParams) -> None:
        """Parses `a=0.1..1:log,b=[x,y]`. It replaces any ranges that those names have."""
        for name, written in split_assignments(text).items():
            self._ranges.pop(name, None)
            if ends := re.fullmatch(rf"(.+?)\.\.(.+?)(?::({'|'.join(_SCALES)}))?", written):
                values = [_value(hparams, name, end) for end in ends.groups()[:2]]
                if not all(map(_is_number, values)):
                    raise UserError(f"{name} is not a number. List its values, as in {name}=[a,b].")
                kind = type(values[0]).__name__
                self._set(name, _Range(kind, values, _SCALES[ends[3] or "linear"]))
            elif written.startswith("["):
                items = filter(str.strip, written.strip("[]").split(","))
                values = [_value(hparams, name, item) for item in items]
                is_ordered = all(map(_is_number, values))
                (self.set_discrete if is_ordered else self.set_categorical)(name, values)
            else:
                raise UserError(
                    f"Cannot read the range {name}={written}. Write 1..9, 0.001..0.1:log or [a,b]."
                )

    def check(self, hparams: HParams, fixed: Sequence[str]) -> None:
        """Refuses ranges that leave nothing to search, or that `hparams` would not take."""
        if all(len(set(map(repr, each.values))) == 1 for each in self._ranges.values()):
            raise UserError(
                "There is nothing to search. Give --ranges or --hparams_range a choice."
            )
        for name, each in self._ranges.items():
            if name in fixed:
                raise UserError(f"{name} has a range, and a value in --hparams. Drop either.")
            for value in each.values:
                _value(hparams, name, as_text(value))
                if name == "optimizer":
                    registry.OPTIMIZERS.check(value)
            if each.kind == "float" and isinstance(hparams.values()[name], int):
                raise UserError(f"{name} is a whole number. Give its range with set_int.")

    def suggest(self, trial: Any) -> dict[str, Any]:
        """Asks an Optuna trial for a value of each hparam."""
        return {name: _suggest(trial, name, each) for name, each in self._ranges.items()}

    def describe(self) -> dict[str, str]:
        return {f"the range of {name}": str(tuple(each)) for name, each in self._ranges.items()}


class _RangeError(UserError, ValueError):
    """An invalid range. It is a `ValueError` too, as in T2T."""


def _value(hparams: HParams, name: str, text: str) -> Any:
    values = parse_overrides(f"{name}={text}", hparams.values())
    if name not in values:
        raise UserError(f"{name} has no meaning here, so there is no use in searching it. Drop it.")
    return values[name]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _suggest(trial: Any, name: str, each: _Range) -> Any:
    if each.kind == "categorical":
        by_text = {as_text(value): value for value in each.values}
        return by_text[trial.suggest_categorical(name, list(by_text))]
    if each.kind == "discrete":
        return each.values[trial.suggest_int(name, 0, len(each.values) - 1)]
    low, high = each.values
    suggest = trial.suggest_int if each.kind == "int" else trial.suggest_float
    value = suggest(name, low, high, log=each.scale != RangedHParams.LINEAR_SCALE)
    if each.scale == RangedHParams.REVERSE_LOG_SCALE:
        value = low + high - value
    if each.kind == "int" or low == high:
        return value
    # So many digits tell a thousand values apart, and keep the best command readable.
    finest = min(high - low, low) if each.scale != RangedHParams.LINEAR_SCALE else high - low
    return min(max(round(value, 2 - math.floor(math.log10(finest))), low), high)


@registry.register_ranged_hparams
def transformer_lite_range(rhp: RangedHParams) -> None:
    """What matters most to a short run of a Transformer."""
    rhp.set_float("learning_rate_constant", 0.002, 0.03, rhp.LOG_SCALE)
    rhp.set_float("learning_rate_hold_fraction", 0.0, 0.7)
    rhp.set_discrete("layer_prepostprocess_dropout", [0.0, 0.05, 0.1, 0.2])
    rhp.set_float("initializer_gain", 0.1, 1.0, rhp.LOG_SCALE)
