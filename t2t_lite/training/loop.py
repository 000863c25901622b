"""The training loop."""

import concurrent.futures
import contextlib
import itertools
import logging
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from t2t_lite.pipeline.training_batches import Cursor
from t2t_lite.training.budget import Budget
from t2t_lite.training.evaluation import Scores
from t2t_lite.training.reporting import Reporter
from t2t_lite.training.run import Run
from t2t_lite.training.validation import Validation

__all__: list[str] = []

_SECONDS_BETWEEN_CHECKPOINTS = 600

_log = logging.getLogger(__name__)


class Loop:
    """Updates, evaluates and saves until the budget or the patience is spent."""

    def __init__(
        self, run: Run, budget: Budget, validation: Validation, reporter: Reporter, keep_last: int
    ) -> None:
        self._run, self._budget, self._progress = run, budget, run.progress
        self._validation, self._reporter, self._keep_last = validation, reporter, keep_last
        cursor = Cursor(run.progress.epoch, run.progress.position)
        self._batches = _read_ahead(run.batches.starting_at(cursor))
        self._saved_at = budget.elapsed
        self._scores: Scores = {}

    def __call__(self) -> Scores:
        """Trains to the end, and returns the last evaluation's scores."""
        with self._reporter, _deferred_interrupts() as interrupted:
            while True:
                self._update()
                if self._budget.is_spent(self._progress):
                    self._reporter.log()
                    self._save(evaluate=self._validation.is_on, is_last=True)
                    return self._scores
                if self._validation.is_due():
                    self._save(evaluate=True)
                    if self._validation.says_stop:
                        self._reporter.log()
                        return self._scores
                elif self._budget.elapsed - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                if interrupted.is_set():
                    self._save()
                    _log.info("Step %d is saved. The same command goes on.", self._progress.step)
                    raise KeyboardInterrupt

    def _update(self) -> None:
        run, progress, started = self._run, self._progress, time.perf_counter()
        batches, cursors = zip(*itertools.islice(self._batches, run.batches_per_step), strict=True)
        learning_rate = run.learning_rate(self._budget.moment(progress))
        outcome = run.step(batches, learning_rate, progress.step)
        if not outcome.is_finite:
            raise run.diverged(progress.step + 1, "the loss or its gradient")
        seconds = time.perf_counter() - started
        progress.step += 1
        progress.epoch, progress.position = cursors[-1]
        progress.targets += outcome.targets
        progress.training_seconds += seconds
        self._reporter.step(outcome, learning_rate, seconds)

    def _save(self, evaluate: bool = False, is_last: bool = False) -> None:
        if evaluate:
            self._scores = self._validation()
            self._reporter.evaluation(self._scores)
        started = self._progress.seconds = self._budget.elapsed
        if is_last and not self._budget.steps:  # The few seconds left are no reason to start again.
            self._progress.seconds = max(self._progress.seconds, self._budget.seconds)
        self._run.save(self._keep_last)
        self._saved_at = self._budget.elapsed
        if evaluate:
            self._budget.closing_seconds = (
                self._validation.latest_seconds + self._saved_at - started
            )


def _read_ahead(endless: Iterator[Any]) -> Iterator[Any]:
    """The same items, each made while the one before is in use, so that no GPU waits."""
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, endless)
        while True:
            item, coming = coming.result(), reader.submit(next, endless)
            yield item


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Inside, the first Ctrl-C or SIGTERM only sets the event. A second one acts as usual."""
    event = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    usual = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)} if is_main else {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def defer(*_: object) -> None:
        event.set()
        restore()

    for number in usual:
        signal.signal(number, defer)
    try:
        yield event
    finally:
        restore()
