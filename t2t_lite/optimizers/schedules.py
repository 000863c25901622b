"""Learning-rate schedules: `learning_rate_schedule` names factors, which are multiplied."""

import math
from collections.abc import Callable
from typing import NamedTuple

from t2t_lite import registry
from t2t_lite.errors import UnknownNameError
from t2t_lite.hparams import HParams


class Progress(NamedTuple):
    """How far training has come.

    Attributes:
        step: The updates made so far.
        last_step: The updates there will be; an estimate when the budget is in minutes.
    """

    step: int
    last_step: float


def _legacy(hparams: HParams, progress: Progress) -> float:
    step, warmup = progress.step, hparams.learning_rate_warmup_steps
    scheme = hparams.learning_rate_decay_scheme
    if scheme == "noam":
        shape = min((step + 1) * max(warmup, 1) ** -1.5, (step + 1) ** -0.5)
        factor = 5000 * hparams.hidden_size**-0.5 * shape
    elif step < warmup:
        factor = 0.01 ** (1 - step / warmup)
    elif scheme == "exp":
        factor = _exp_decay(hparams, progress)
    else:
        factor = 500 / math.sqrt(max(step - warmup, 1)) if scheme == "sqrt" else 1.0
    optimizer = registry.OPTIMIZERS[hparams.optimizer]  # A Keras optimizer is treated like Adam.
    return hparams.learning_rate * factor * getattr(optimizer, "legacy_factor", 0.002)


def _exp_decay(hparams: HParams, progress: Progress) -> float:
    periods = (
        max(0, progress.step - hparams.learning_rate_warmup_steps)
        / hparams.learning_rate_decay_steps
    )
    exponent = math.floor(periods) if hparams.learning_rate_decay_staircase else periods
    return hparams.learning_rate_decay_rate**exponent


def _cosine(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


def _cosdecay(hparams: HParams, progress: Progress) -> float:
    if progress.step <= hparams.learning_rate_warmup_steps:
        return 1.0
    return _cosine(progress.step / hparams.learning_rate_decay_steps)


def _single_cycle_cos_decay(hparams: HParams, progress: Progress) -> float:
    warmup = hparams.learning_rate_warmup_steps
    return _cosine(max(0, progress.step - warmup) / max(progress.last_step - warmup, 1))


def _budget(hparams: HParams, progress: Progress) -> float:
    """Warmup-stable-decay: linear warm-up, a plateau, and a linear decay to 0 at the end."""
    done = (progress.step + 0.5) / max(progress.last_step, progress.step + 1)
    warmup = hparams.learning_rate_warmup_fraction
    decay = max(1 - warmup - hparams.learning_rate_hold_fraction, 1e-9)
    return min(done / warmup if warmup else 1.0, 1.0, (1 - done) / decay)


def _step_or_warmup(hparams: HParams, progress: Progress) -> int:
    return max(progress.step, hparams.learning_rate_warmup_steps, 1)


_FACTORS: dict[str, Callable[[HParams, Progress], float]] = {
    "constant": lambda hp, at: hp.learning_rate_constant,
    "linear_warmup": lambda hp, at: (
        at.step / hp.learning_rate_warmup_steps if at.step < hp.learning_rate_warmup_steps else 1
    ),
    "rsqrt_decay": lambda hp, at: _step_or_warmup(hp, at) ** -0.5,
    "rsqrt_normalized_decay": lambda hp, at: math.sqrt(
        max(hp.learning_rate_warmup_steps, 1) / _step_or_warmup(hp, at)
    ),
    "rsqrt_hidden_size": lambda hp, at: hp.hidden_size**-0.5,
    "linear_decay": lambda hp, at: min(
        max((at.last_step - at.step) / hp.learning_rate_decay_steps, 0), 1
    ),
    "exp_decay": _exp_decay,
    "cosdecay": _cosdecay,
    "single_cycle_cos_decay": _single_cycle_cos_decay,
    "legacy": _legacy,
    "budget": _budget,
}


def make_schedule(hparams: HParams) -> Callable[[Progress], float]:
    """Returns the function from training progress to the learning rate."""
    names = [name.strip() for name in hparams.learning_rate_schedule.split("*")]
    for name in names:
        if name not in _FACTORS:
            raise UnknownNameError("factor in learning_rate_schedule", name, _FACTORS)

    def learning_rate(progress: Progress) -> float:
        return math.prod(_FACTORS[name](hparams, progress) for name in names)

    for step in (0, 10**9):  # Reads, from the start, every hparam that will ever count.
        learning_rate(Progress(step, 10**9))
    return learning_rate
