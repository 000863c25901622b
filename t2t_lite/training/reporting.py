"""Tells how training goes: a progress bar or plain lines, `metrics.jsonl`, and TensorBoard."""

import contextlib
import logging
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Self

import rich.console
import rich.progress

from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training.budget import Budget
from t2t_lite.training.events import Events
from t2t_lite.training.expert_load import ExpertLoad
from t2t_lite.training.progress import Progress
from t2t_lite.training.step import Outcome

__all__: list[str] = []

_MOST_SECONDS_SILENT = 60

_log = logging.getLogger(__name__)


class Reporter(contextlib.ExitStack):
    """A context in which steps and evaluations are reported. It logs every `log_steps` steps."""

    def __init__(
        self, directory: ModelDir, budget: Budget, progress: Progress, log_steps: int
    ) -> None:
        super().__init__()
        self._directory, self._budget, self._progress = directory, budget, progress
        self._log_steps = log_steps
        self._experts = ExpertLoad(progress.unlogged_loads)
        self._targets, self._seconds = 0, 0.0  # Since the latest log of this command.
        self._latest: dict[str, float] = {}
        self._bar = _progress_bar()
        self._task = self._bar.add_task("starting", total=1.0)
        self._spoke_at = budget.elapsed

    def __enter__(self) -> Self:
        self._directory.rewind_metrics(self._progress.step)
        self._events = Events(self._directory.path, self._progress.step + 1)
        if not self._bar.disable:
            self.enter_context(self._bar)
        return self

    def add(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        """Counts the updates that have ended in so many seconds."""
        self._seconds += seconds
        for outcome in outcomes:
            self._targets += outcome.targets
            self._progress.unlogged_targets += outcome.targets
            self._progress.unlogged_loss += outcome.loss * outcome.targets
            self._experts.add(outcome.loads)
            self._latest["gradient_norm"] = outcome.gradient_norm

    def step(self, learning_rate: float) -> None:
        self._latest["learning_rate"] = learning_rate
        if not self._targets:  # No asynchronous worker has answered yet.
            return
        done = self._budget.done(self._progress)
        self._bar.update(self._task, completed=done, description=self._status())
        if self._progress.step % self._log_steps == 0:
            self.log()
        elif self._budget.elapsed - self._spoke_at > _MOST_SECONDS_SILENT:
            self._speak()

    def log(self) -> None:
        """Records the steps since the previous log, if there are any."""
        if self._targets:
            progress = self._progress
            epochs = progress.epoch + progress.position / progress.batches_per_epoch
            speed = {"target_tokens_per_second": self._targets / self._seconds}
            values = {"loss": self._loss, **speed, **self._latest, "epochs": epochs}
            self._record(values | self._experts.take())
            self._speak()
            self._targets, self._seconds = 0, 0.0
            progress.unlogged_targets, progress.unlogged_loss = 0, 0.0

    @property
    def _loss(self) -> float:
        return self._progress.unlogged_loss / self._progress.unlogged_targets

    def evaluation(self, scores: Mapping[str, float]) -> None:
        self._record(scores)
        shown = (f"{name.removeprefix('eval_')} {value:.4g}" for name, value in scores.items())
        _log.info("step %s on dev: %s", f"{self._progress.step:,}", ", ".join(shown))

    def _speak(self) -> None:
        if self._bar.disable:
            _log.info("%s", self._status())
        self._spoke_at = self._budget.elapsed

    def _status(self) -> str:
        minutes, seconds = divmod(round(self._budget.seconds_left(self._progress)), 60)
        return (
            f"step {self._progress.step:,}  loss {self._loss:.3f}  "
            f"{self._targets / self._seconds:,.0f} tokens/s  {minutes}:{seconds:02d} left"
        )

    def _record(self, values: Mapping[str, float]) -> None:
        step = self._progress.step
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._directory.append_metrics({"step": step, "seconds": self._budget.elapsed, **finite})
        self._events.add_scalars(step, finite)


def _progress_bar() -> rich.progress.Progress:
    return rich.progress.Progress(
        rich.progress.BarColumn(bar_width=20),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=rich.console.Console(stderr=True),
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
