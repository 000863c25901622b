"""What a loaded model asks of whatever computes it, TensorFlow or CTranslate2."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.hparams import HParams
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.tokens import TokenScores

__all__: list[str] = []


class Hypothesis(NamedTuple):
    """One output of a search. It `is_cut` if it met the length limit before it had ended."""

    ids: list[Any]
    score: float
    is_cut: bool


class Engine(Protocol):
    """Results come in the order of the examples, and do not depend on how those are batched."""

    problem: ProblemHParams
    hparams: HParams

    def search(
        self,
        rows: Sequence[Any],
        settings: DecodeSettings,
        extra_length: int,
        keys: Sequence[tuple[int, int]] | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> list[list[Hypothesis]]:
        """The best outputs for each input or prompt, or one that is drawn with its key.

        An output follows its prefix, which it neither includes nor scores.
        """

    def score(self, examples: Sequence[Mapping[str, Any]]) -> list[TokenScores]:
        """How likely the model finds each example's targets."""

    def attend(self, example: Mapping[str, Any]) -> np.ndarray:
        """The weights of the targets on the inputs, `[layers, heads, targets, inputs]`."""

    def describe(self) -> str:
        """How it computes, and where."""
