"""What the user has asked to have trained."""

import dataclasses
from collections.abc import Callable

from t2t_lite.store.atomic import StrPath
from t2t_lite.training.selection import Selection

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Request:
    """The fields are flags. None leaves a choice to the directories, or to us."""

    problem: str | None
    model: str | None
    hparams_set: str | None
    hparams: str
    random_seed: int | None
    warm_start_from: StrPath | None


@dataclasses.dataclass(frozen=True)
class Routine:
    """What the leader does between steps.

    Attributes:
        eval_frequency: The steps between evaluations; 0 for none at all, and None for the default.
        eval_examples: The size of the dev sample; None for what the budget allows.
    """

    eval_frequency: int | None = None
    eval_examples: int | None = None
    log_steps: int = 100
    keep_last: int = 5
    selection: Selection = dataclasses.field(default_factory=Selection)
    on_evaluation: Callable[[float, dict[str, float]], None] = lambda done, scores: None
