"""Augmentations for targets that copy much of their inputs. Both sides must share their ids."""

import difflib
import functools

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders.symbol_encoder import ESCAPE_IDS, SymbolEncoder
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids
from t2t_lite.errors import UserError
from t2t_lite.pipeline.augmentation import Op, State

_MIN_STEM_LENGTH = 3
_UNSEEN_SHARE = 0.3  # Of the changed examples, those that get a symbol from outside the vocabulary.


@registry.register_augmentation
class Hallucination(Op):
    """Data hallucination (Anastasopoulos and Neubig, 2019), on a share `amount` of the examples.

    A stem is a run of three or more symbols that both sides have. Some of its inner symbols are
    replaced on both sides alike. The replacement may be an escaped symbol, so that the model learns
    to copy one that it has never seen.
    """

    kinds = frozenset({"symbol"})
    amount = 0.2

    def __init__(self) -> None:
        super().__init__(["inputs", "targets"])

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        inputs, targets = problem.vocabulary["inputs"], problem.vocabulary["targets"]
        if not (isinstance(inputs, SymbolEncoder) and shares_ids(problem)):
            raise UserError(
                "hallucination needs --vocab_type=symbol. Take it out of the hparam augmentation."
            )
        self._symbols = sorted({*inputs.own_ids} & {*targets.own_ids}) or list(ESCAPE_IDS)

    def forward(self, data: list[np.ndarray], state: State) -> list[np.ndarray]:
        random = state.random
        if random.random() >= self.amount:
            return data
        inputs, targets = (ids.tolist() for ids in data)
        stems = _stems(tuple(inputs[:-1]), tuple(targets[:-1]))
        places = [(i + k, t + k) for i, t, size in stems for k in range(1, size - 1)]
        for i, t in places:
            if random.random() < 0.5:
                inputs[i] = targets[t] = self._symbols[random.integers(len(self._symbols))]
        if random.random() < _UNSEEN_SHARE and stems:
            i, t, size = stems[random.integers(len(stems))]
            k = random.integers(size)
            digits = random.integers(ESCAPE_IDS.start, ESCAPE_IDS.stop, 2 * random.integers(1, 4))
            inputs[i + k : i + k + 1] = targets[t + k : t + k + 1] = digits.tolist()
        return [np.array(inputs), np.array(targets)]


@functools.lru_cache(1 << 14)
def _stems(inputs: tuple[int, ...], targets: tuple[int, ...]) -> list[difflib.Match]:
    blocks = difflib.SequenceMatcher(None, inputs, targets, autojunk=False).get_matching_blocks()
    return [block for block in blocks if block.size >= _MIN_STEM_LENGTH]
