"""When training ends: after some steps, or in time for the whole command to end."""

import math
import time

from t2t_lite.errors import UserError
from t2t_lite.optimizers.schedules import Moment
from t2t_lite.training.progress import Progress

__all__: list[str] = []

_SECONDS_TO_EXIT = 2.5


class Budget:
    """A number of steps, or of seconds. Both count what earlier commands spent on the run.

    Attributes:
        closing_seconds: What the last evaluation and checkpoint are expected to take.
    """

    def __init__(self, steps: int | None, minutes: float | None, started: float) -> None:
        if steps is not None and minutes is not None:
            raise UserError("Give --train_steps or --train_minutes, not both.")
        for flag, amount in {"train_steps": steps, "train_minutes": minutes}.items():
            if amount is not None and not 0 < amount < math.inf:
                raise UserError(f"--{flag} must be above 0, not {amount}.")
        self.steps = steps
        self.seconds = math.inf if minutes is None else 60 * minutes
        self.closing_seconds = 0.0
        self._started = started

    def __str__(self) -> str:
        if self.steps:
            return f"--train_steps={self.steps}"
        return f"--train_minutes={self.seconds / 60:g}"

    def resume(self, progress: Progress) -> None:
        self._started -= progress.seconds

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_for_updates(self) -> float:
        """What is left, once time is set aside for the end. Infinite for a budget of steps."""
        return max(0.0, self.seconds - self.elapsed - self.closing_seconds - _SECONDS_TO_EXIT)

    def done(self, progress: Progress) -> float:
        """The share of the updates that have been made."""
        if self.steps:
            return min(progress.step / self.steps, 1.0)
        spent = progress.training_seconds
        return spent / (spent + self.seconds_for_updates) if spent else 0.0

    def is_spent(self, progress: Progress) -> bool:
        """Whether there is no room for another step. There is always room for the first."""
        if self.steps:
            return progress.step >= self.steps
        return self.seconds_for_updates * progress.step < progress.training_seconds

    def seconds_left(self, progress: Progress) -> float:
        if self.steps:
            return (self.steps - progress.step) * progress.training_seconds / max(progress.step, 1)
        return max(0.0, self.seconds - self.elapsed)

    def moment(self, progress: Progress) -> Moment:
        """Where the learning-rate schedule stands."""
        if self.steps:
            return Moment(progress.step, self.steps)
        return Moment(progress.step, (progress.step + 0.5) / max(self.done(progress), 1e-4))
