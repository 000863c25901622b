"""When training ends: after a number of steps, or in time for the command to meet its deadline."""

import math
import time
from collections.abc import Callable

from t2t_lite.errors import UserError
from t2t_lite.optimizers.schedules import Progress
from t2t_lite.training.state import TrainState

_SECONDS_TO_EXIT = 2.5


class Budget:
    """A number of steps or of minutes. Both include what earlier commands spent on the run.

    Args:
        steps, minutes: The budget. Give one of them.
        spent: The seconds that this command has used already.
        clock: Returns seconds. All of a run's timing reads it, through `elapsed`.

    Attributes:
        reserved_seconds: The expected duration of the last evaluation and checkpoint.
    """

    def __init__(
        self,
        steps: int | None,
        minutes: float | None,
        spent: float = 0.0,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        if steps is not None and minutes is not None:
            raise UserError("Give --train_steps or --train_minutes, not both.")
        for flag, amount in {"train_steps": steps, "train_minutes": minutes}.items():
            if amount is not None and not 0 < amount < math.inf:
                raise UserError(f"--{flag} must be above 0, not {amount}.")
        self.steps = steps
        self.seconds = math.inf if minutes is None else 60 * minutes
        self.reserved_seconds = 0.0
        self._clock, self._started = clock, clock() - spent

    def __str__(self) -> str:
        if self.steps:
            return f"--train_steps={self.steps}"
        return f"--train_minutes={self.seconds / 60:g}"

    def resume(self, state: TrainState) -> None:
        self._started -= state.seconds

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    @property
    def seconds_for_steps(self) -> float:
        """The time left, less what is reserved for the end. Infinite for a budget of steps."""
        return max(0.0, self.seconds - self.elapsed - self.reserved_seconds - _SECONDS_TO_EXIT)

    def fraction_done(self, state: TrainState) -> float:
        """The fraction of the run's steps that have been made."""
        if self.steps:
            return min(state.step / self.steps, 1.0)
        spent, left = state.training_seconds, self.seconds_for_steps
        return spent / (spent + left) if spent else float(state.step and not left)

    def is_spent(self, state: TrainState) -> bool:
        """Whether there is no room for another step of the mean duration."""
        if self.steps:
            return state.step >= self.steps
        return self.seconds_for_steps * state.step <= state.training_seconds

    def seconds_left(self, state: TrainState) -> float:
        if self.steps:
            return (self.steps - state.step) * state.training_seconds / max(state.step, 1)
        return max(0.0, self.seconds - self.elapsed)

    def progress(self, state: TrainState) -> Progress:
        """The current step and the expected last one, for the learning-rate schedule."""
        if self.steps:
            return Progress(state.step, self.steps)
        return Progress(state.step, (state.step + 0.5) / max(self.fraction_done(state), 1e-4))
