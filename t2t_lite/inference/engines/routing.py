"""The engine that `auto` gives a dense Transformer: CTranslate2, wherever that can serve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from t2t_lite.inference.engines.ct2.engine import POSITIONS, CTranslate2Engine
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.engines.numpy_engine import NumpyEngine
from t2t_lite.inference.settings import SearchConfig
from t2t_lite.metrics.tokens import TokenScores


class RoutingEngine:
    """Sends greedy and beam searches to CTranslate2, and the rest to NumPy.

    The rest is sampling, the hub's beam rules, very long texts, scores and attention.
    """

    name = CTranslate2Engine.name
    capabilities = NumpyEngine.capabilities

    def __init__(self, fast: CTranslate2Engine, exact: NumpyEngine) -> None:
        self._fast, self._exact = fast, exact
        self.problem, self.hparams = exact.problem, exact.hparams

    def search(
        self,
        rows: Sequence[Any],
        config: SearchConfig,
        seeds: Sequence[tuple[int, int]] | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> list[list[Hypothesis]]:
        lengths = (max(map(len, each or ()), default=0) for each in (rows, prefixes))
        fits = sum(lengths) + config.extra_length < POSITIONS
        engine = self._fast if fits and self._fast.follows(config) else self._exact
        return engine.search(rows, config, seeds, prefixes)

    def score(
        self, examples: Sequence[Mapping[str, Any]], teacher_forcing: bool = True
    ) -> list[TokenScores]:
        return self._exact.score(examples)

    def attend(self, example: Mapping[str, Any]) -> np.ndarray:
        return self._exact.attend(example)

    def check_lengths(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """A Transformer from text to text takes any."""

    def describe(self) -> str:
        return self._fast.describe()
