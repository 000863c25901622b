"""Which checkpoint is the best, and when to stop waiting for a better one."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Self

from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.metrics.tokens import MINIMIZED
from t2t_lite.training.progress import Progress

__all__: list[str] = []


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """The `--eval_early_stopping_*` flags.

    Attributes:
        metric: The dev score that picks the best checkpoint. The default is `accuracy`, which goes
            on rising with BLEU after the loss has turned; for a language model it is `loss`.
        minimize: Whether less is better. The default suits the metric.
        steps: Training stops after this many steps without an improvement. The default is never.
        delta: By how much a score must be better to count as one.
    """

    metric: str | None = None
    minimize: bool | None = None
    steps: int | None = None
    delta: float = 0.0

    def __post_init__(self) -> None:
        if self.delta and not self.steps:
            raise UserError("--eval_early_stopping_metric_delta needs --eval_early_stopping_steps.")

    def _among(self, metrics: Sequence[str], has_inputs: bool, earlier: str | None) -> Self:
        """The same with its defaults filled in. A resumed run keeps to its `earlier` metric."""
        usual = "accuracy" if has_inputs and "accuracy" in metrics else "loss"
        if earlier and earlier in metrics:
            usual = earlier
        metric = (self.metric or usual).removeprefix("eval_")
        if metric not in metrics:
            raise UnknownNameError("--eval_early_stopping_metric", metric, metrics)
        minimize = metric.partition("/")[0] in MINIMIZED if self.minimize is None else self.minimize
        return dataclasses.replace(self, metric=metric, minimize=minimize)

    def _note(self, scores: Mapping[str, float], progress: Progress) -> None:
        """Brings the best step and the patience up to date with an evaluation."""
        if progress.best_metric != self.metric:
            progress.forget_best()
        if f"eval_{self.metric}" not in scores:
            raise UserError(
                f"{self.metric} has no dev example. Give its task some, or name another metric."
            )
        score, sign = scores[f"eval_{self.metric}"], -1 if self.minimize else 1

        def gain(earlier: float | None) -> float:
            return math.inf if earlier is None else sign * (score - earlier)

        if gain(progress.best_score) >= 0:
            progress.best_metric, progress.best_score = self.metric, score
            progress.best_step = progress.step
        if gain(progress.improved_score) > self.delta:
            progress.improved_score, progress.improved_step = score, progress.step

    def _is_out_of_patience(self, progress: Progress) -> bool:
        return progress.evaluated_step - progress.improved_step >= (self.steps or math.inf)
