"""Learning-rate schedules: `learning_rate_schedule` names factors, which are multiplied."""

import math
from collections.abc import Callable
from typing import NamedTuple

from t2t_lite import registry
from t2t_lite.errors import UnknownNameError
from t2t_lite.hparams import HParams

__all__: list[str] = []


class Moment(NamedTuple):
    """How far training has come.

    Attributes:
        step: The updates made so far.
        last_step: The updates there will be; an estimate when the budget is in minutes.
    """

    step: int
    last_step: float


def _legacy(hparams: HParams, now: Moment) -> float:
    step, warmup = now.step, hparams.learning_rate_warmup_steps
    scheme = hparams.learning_rate_decay_scheme
    if scheme == "noam":
        shape = min((step + 1) * max(warmup, 1) ** -1.5, (step + 1) ** -0.5)
        factor = 5000 * hparams.hidden_size**-0.5 * shape
    elif step < warmup:
        factor = 0.01 ** (1 - step / warmup)
    elif scheme == "exp":
        factor = _exp_decay(hparams, now)
    else:
        factor = 500 / math.sqrt(max(step - warmup, 1)) if scheme == "sqrt" else 1.0
    optimizer = registry.OPTIMIZERS[hparams.optimizer]  # One of Keras's is taken for an Adam.
    return hparams.learning_rate * factor * getattr(optimizer, "_legacy_factor", 0.002)


def _exp_decay(hparams: HParams, now: Moment) -> float:
    periods = (
        max(0, now.step - hparams.learning_rate_warmup_steps) / hparams.learning_rate_decay_steps
    )
    exponent = math.floor(periods) if hparams.learning_rate_decay_staircase else periods
    return hparams.learning_rate_decay_rate**exponent


def _cosine(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


def _cosdecay(hparams: HParams, now: Moment) -> float:
    if now.step <= hparams.learning_rate_warmup_steps:
        return 1.0
    return _cosine(now.step / hparams.learning_rate_decay_steps)


def _single_cycle_cos_decay(hparams: HParams, now: Moment) -> float:
    warmup = hparams.learning_rate_warmup_steps
    return _cosine(max(0, now.step - warmup) / max(now.last_step - warmup, 1))


def _budget(hparams: HParams, now: Moment) -> float:
    """Rises, holds, and falls in a straight line to reach zero as the budget ends."""
    done = (now.step + 0.5) / max(now.last_step, now.step + 1)
    warmup = hparams.learning_rate_warmup_fraction
    falling = max(1 - warmup - hparams.learning_rate_hold_fraction, 1e-9)
    return min(done / warmup if warmup else 1.0, 1.0, (1 - done) / falling)


def _since_warmup(hparams: HParams, now: Moment) -> int:
    return max(now.step, hparams.learning_rate_warmup_steps, 1)


_FACTORS: dict[str, Callable[[HParams, Moment], float]] = {
    "constant": lambda hp, now: hp.learning_rate_constant,
    "linear_warmup": lambda hp, now: (
        now.step / hp.learning_rate_warmup_steps if now.step < hp.learning_rate_warmup_steps else 1
    ),
    "rsqrt_decay": lambda hp, now: _since_warmup(hp, now) ** -0.5,
    "rsqrt_normalized_decay": lambda hp, now: math.sqrt(
        max(hp.learning_rate_warmup_steps, 1) / _since_warmup(hp, now)
    ),
    "rsqrt_hidden_size": lambda hp, now: hp.hidden_size**-0.5,
    "linear_decay": lambda hp, now: min(
        max((now.last_step - now.step) / hp.learning_rate_decay_steps, 0), 1
    ),
    "exp_decay": _exp_decay,
    "cosdecay": _cosdecay,
    "single_cycle_cos_decay": _single_cycle_cos_decay,
    "legacy": _legacy,
    "budget": _budget,
}


def schedule(hparams: HParams) -> Callable[[Moment], float]:
    """The learning rate at any moment."""
    names = [name.strip() for name in hparams.learning_rate_schedule.split("*")]
    for name in names:
        if name not in _FACTORS:
            raise UnknownNameError("factor in learning_rate_schedule", name, _FACTORS)

    def learning_rate(now: Moment) -> float:
        return math.prod(_FACTORS[name](hparams, now) for name in names)

    for step in (0, 10**9):  # Reads, from the start, every hparam that will ever count.
        learning_rate(Moment(step, 10**9))
    return learning_rate
