"""Evaluation during training: when it is due, on which sample, and what follows from it."""

import logging
import math
import time

import numpy as np

from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.errors import UserError
from t2t_lite.inference.evaluator import Evaluator, Scores
from t2t_lite.training.budget import Budget
from t2t_lite.training.report import history
from t2t_lite.training.request import Routine
from t2t_lite.training.run import Run
from t2t_lite.training.selection import Selection

__all__: list[str] = []

_USUAL_STEPS_APART = 1000
_FEWEST_EVALUATIONS_IN_A_TIME_BUDGET = 4
_MOST_OF_THE_TIME = 0.1
_SAMPLED_PER_TRAINED_TOKEN = 0.01

_log = logging.getLogger(__name__)


class Validation:
    """Scores a fixed sample of the dev set, and keeps the run's best step and patience.

    Under a budget of steps, only the step decides when that happens, so runs can be repeated
    exactly. Under a budget of time, evaluations that would exceed a tenth of it are left out.

    Attributes:
        latest_seconds: What the latest evaluation took, compiling aside.

    Args:
        run: The run, whose progress is kept up to date.
        budget: Its budget.
        routine: How often, on how many examples, and how to judge the scores.
    """

    def __init__(self, run: Run, budget: Budget, routine: Routine) -> None:
        frequency, selection = routine.eval_frequency, routine.selection
        self._wanted_examples = routine.eval_examples
        self._progress, self._budget, self._frequency = run.progress, budget, frequency
        self._run = run
        self._evaluator = Evaluator(run.evaluated, run.data, DatasetSplit.EVAL)
        has_inputs = run.model.problem_hparams.has_inputs
        self.selection = selection._among(
            self._evaluator.metrics, has_inputs, run.progress.best_metric
        )
        self._selects = run.data.problem._selects_checkpoint or selection != Selection()
        self.is_on = frequency != 0 and len(self._evaluator.usable) > 0
        if not self.is_on:
            cause = "--local_eval_frequency is 0" if frequency == 0 else "there is no dev example"
            if selection != Selection():
                raise UserError(f"Early stopping needs evaluation, and {cause}. Drop its flags.")
            if self._wanted_examples:
                raise UserError(f"--eval_examples needs evaluation, and {cause}. Drop it.")
            _log.info("Nothing will be evaluated: %s.", cause)
        self._sample: np.ndarray | None = None
        self._seconds_spent = self.latest_seconds = 0.0
        self._done_at_latest = budget.done(run.progress)

    @property
    def says_stop(self) -> bool:
        return self.selection._is_out_of_patience(self._progress)

    def is_due(self) -> bool:
        """Whether to evaluate now, with more training to come."""
        if not self.is_on:
            return False
        step, budget = self._progress.step, self._budget
        steps_apart = self._frequency or _USUAL_STEPS_APART
        if budget.steps:
            return step % steps_apart == 0
        if self._frequency:
            is_time = step % steps_apart == 0
        else:
            done, parts = budget.done(self._progress), _FEWEST_EVALUATIONS_IN_A_TIME_BUDGET
            is_time = math.floor(done * parts) > math.floor(self._done_at_latest * parts) or (
                step - self._progress.evaluated_step >= steps_apart and budget.seconds > 3600
            )
        # This one and the last must both fit. Only the first has to compile.
        needed = self._seconds_spent + budget.closing_seconds + self.latest_seconds
        if self._sample is None:
            needed += _SAMPLED_PER_TRAINED_TOKEN * budget.seconds
        return is_time and needed <= _MOST_OF_THE_TIME * budget.seconds

    def __call__(self) -> Scores:
        started = time.monotonic()
        self._run.prepare_evaluation()
        if self._sample is None:
            self._sample = self._choose_sample()
            self._evaluator.compile()
        compiled = time.monotonic()
        scores = self._evaluator.score_quickly(self._sample)
        self.latest_seconds = time.monotonic() - compiled
        self._progress.evaluated_step = self._progress.step
        if self._selects:
            self.selection._note(scores, self._progress)
        else:
            self._progress.forget_best()
        if self._evaluator.decoded:
            history.note_samples(self._run, self._evaluator.decoded)
        self._seconds_spent += time.monotonic() - started
        self._done_at_latest = self._budget.done(self._progress)
        return scores

    def _choose_sample(self) -> np.ndarray:
        """What the budget allows. A resumed run keeps its sample, unless that was far smaller."""
        progress = self._progress
        speed = progress.targets / max(progress.training_seconds, 1e-9)
        sample = self._evaluator.sample(_SAMPLED_PER_TRAINED_TOKEN * speed * self._budget.seconds)
        if self._wanted_examples:
            sample = self._evaluator.sample_of(self._wanted_examples)
        elif len(sample) < 2 * progress.eval_examples:
            sample = self._evaluator.sample_of(progress.eval_examples)
        if len(sample) != progress.eval_examples:
            progress.forget_best()
        progress.eval_examples = len(sample)
        return sample
