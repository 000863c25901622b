"""The training loop."""

import contextlib
import logging
import time

import tensorflow as tf

from t2t_lite.inference.evaluator import Scores
from t2t_lite.training.budget import Budget
from t2t_lite.training.distribution.stepping import AsynchronousSteps, SynchronousSteps
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.interrupts import deferred_interrupts
from t2t_lite.training.reporting import Reporter
from t2t_lite.training.request import Routine
from t2t_lite.training.run import Run
from t2t_lite.training.step import Outcome
from t2t_lite.training.validation import Validation

__all__: list[str] = []

_SECONDS_BETWEEN_CHECKPOINTS = 600

_log = logging.getLogger(__name__)


class Loop:
    """Updates, evaluates and saves until the budget or the patience is spent."""

    def __init__(
        self,
        run: Run,
        budget: Budget,
        validation: Validation,
        reporter: Reporter,
        routine: Routine,
        team: Team,
    ) -> None:
        self._run, self._budget, self._progress = run, budget, run.progress
        self._validation, self._reporter, self._routine = validation, reporter, routine
        self._team, self._batches = team, run.steps()
        way = AsynchronousSteps if team.cluster.servers else SynchronousSteps
        self._steps = way(run.step, team)
        self._saved_at = budget.elapsed
        self._scores: Scores = {}

    def __call__(self) -> Scores:
        """Trains to the end, and returns the last evaluation's scores."""
        with contextlib.closing(self._steps), self._reporter, deferred_interrupts() as interrupted:
            while True:
                self._update()
                if self._budget.is_spent(self._progress):
                    self._settle()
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
                if interrupted.is_set() or self._team.is_asked_to_stop:
                    self._save()
                    _log.info("Step %d is saved. The same command goes on.", self._progress.step)
                    raise KeyboardInterrupt

    def _update(self) -> None:
        progress, started = self._progress, time.perf_counter()
        batches, cursor = next(self._batches)
        learning_rate = self._run.learning_rate(self._budget.moment(progress))
        self._note(
            self._steps.start(batches, learning_rate, progress.step), progress.step + 1, started
        )
        progress.step += 1
        progress.epoch, progress.position = cursor
        self._reporter.step(learning_rate)

    def _settle(self) -> None:
        """Waits for any steps that are under way."""
        started = time.perf_counter()
        if outcomes := self._steps.finish():
            self._note(outcomes, self._progress.step, started)

    def _note(self, outcomes: list[Outcome], step: int, started: float) -> None:
        if not all(outcome.is_finite for outcome in outcomes):
            raise self._run.diverged(step, "the loss or its gradient")
        seconds = time.perf_counter() - started
        self._progress.targets += sum(outcome.targets for outcome in outcomes)
        self._progress.training_seconds += seconds
        self._reporter.add(outcomes, seconds)

    def _save(self, evaluate: bool = False, is_last: bool = False) -> None:
        self._settle()
        # Only weights on parameter servers have to be fetched.
        watch = self._team.exchanging() if self._team.cluster.servers else contextlib.nullcontext()
        with watch, self._run.averaged():
            self._evaluate_and_write(evaluate, is_last)
        if evaluate:
            self._routine.on_evaluation(self._budget.done(self._progress), self._scores)

    def _evaluate_and_write(self, evaluate: bool, is_last: bool) -> None:
        if evaluate:
            try:
                self._scores = self._validation()
            except tf.errors.ResourceExhaustedError:
                self._evaluate_and_write(evaluate=False, is_last=False)
                raise
            self._reporter.evaluation(self._scores)
        started = self._progress.seconds = self._budget.elapsed
        if is_last and not self._budget.steps:  # The few seconds left are no reason to start again.
            self._progress.seconds = max(self._progress.seconds, self._budget.seconds)
        self._run.save(self._routine.keep_last)
        self._saved_at = self._budget.elapsed
        if evaluate:
            self._budget.closing_seconds = (
                self._validation.latest_seconds + self._saved_at - started
            )
