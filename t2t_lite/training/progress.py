"""How far a run has come: the state that each checkpoint holds beside its arrays."""

import dataclasses
from pathlib import Path
from typing import Self

from t2t_lite.errors import UserError
from t2t_lite.store import checkpoint, manifest
from t2t_lite.store.manifest import Json

__all__: list[str] = []


class DivergedError(UserError):
    """A number is no longer finite, so the run can come no further."""


@dataclasses.dataclass
class Progress:
    """With the weights and the optimizer's slots, all that a run needs to go on exactly.

    Attributes:
        step: The updates made.
        epoch, position: The next batch.
        batches_per_epoch: What `position` is out of.
        targets: The target tokens trained on.
        seconds: The time that all commands have spent on the run.
        training_seconds: The part of it that went into updates.
        loss_scale: That of float16.
        evaluated_step: The step of the latest evaluation.
        eval_examples: The size of the dev sample that `best_score` was measured on.
        best_metric, best_score, best_step: The best evaluation so far.
        improved_score, improved_step: The latest evaluation that renewed early stopping's patience.
        unlogged_loss, unlogged_targets, unlogged_loads: Sums over the steps since the latest log.
    """

    step: int = 0
    epoch: int = 0
    position: int = 0
    batches_per_epoch: int = 0
    targets: int = 0
    seconds: float = 0.0
    training_seconds: float = 0.0
    loss_scale: float = 1.0
    evaluated_step: int = 0
    eval_examples: int = 0
    best_metric: str | None = None
    best_score: float | None = None
    best_step: int | None = None
    improved_score: float | None = None
    improved_step: int = 0
    unlogged_loss: float = 0.0
    unlogged_targets: int = 0
    unlogged_loads: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_json(cls, state: Json) -> Self:
        return cls(**{f.name: state[f.name] for f in dataclasses.fields(cls) if f.name in state})

    @classmethod
    def read(cls, path: Path) -> Self:
        state = checkpoint.read_state(path)
        with manifest.interpreting(path):
            manifest.check_fields(state, cls)
        return cls.from_json(state)

    def to_json(self) -> Json:
        return dataclasses.asdict(self)

    def forget_best(self) -> None:
        """For when the coming scores cannot be compared with the earlier ones."""
        self.best_score = self.best_step = self.improved_score = None
