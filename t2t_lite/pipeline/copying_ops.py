"""Augmentations for targets that copy from their inputs."""

import difflib
import functools

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders.symbol_encoder import ESCAPE_IDS, SymbolEncoder
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids
from t2t_lite.errors import UserError
from t2t_lite.pipeline.augmentation import Op, State
from t2t_lite.special_tokens import EOS_ID, NUM_RESERVED_TOKENS

_MIN_STEM_LENGTH = 3
_REPLACED_SHARE, _SWAPPED_SHARE = 0.5, 0.2
_UNSEEN_SHARE = 0.3  # Of the changed examples, those that get a symbol from outside the vocabulary.


class _CopyingOp(Op):
    """Changes both sides of a share `amount` of the examples."""

    kinds = frozenset({"symbol"})

    def __init__(self) -> None:
        super().__init__(["inputs", "targets"])

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        if not shares_ids(problem):
            raise self._refusal("one vocabulary for both sides")

    def _refusal(self, need: str) -> UserError:
        name = registry.default_name(type(self).__name__)
        return UserError(f"{name} needs {need}. Take it out of the hparam augmentation.")

    def forward(self, data: list[np.ndarray], state: State) -> list[np.ndarray]:
        if state.random.random() >= self.amount:
            return data
        inputs, targets = (ids[:-1].tolist() for ids in data)
        self.change(inputs, targets, state.random)
        return [np.array([*ids, EOS_ID]) for ids in (inputs, targets)]

    def change(self, inputs: list[int], targets: list[int], random: np.random.Generator) -> None:
        """Changes the ids, which are given without EOS, in place."""
        raise NotImplementedError


@registry.register_augmentation
class Hallucination(_CopyingOp):
    """Data hallucination (Anastasopoulos and Neubig, 2019), on a share `amount` of the examples.

    A stem is a run of three or more symbols that both sides have. Some of its inner symbols are
    replaced on both sides alike. One may become an escaped symbol, so that the model learns to copy
    a character that it has never seen.
    """

    amount = 0.2

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        inputs, targets = problem.vocabulary["inputs"], problem.vocabulary["targets"]
        if not isinstance(inputs, SymbolEncoder):
            raise self._refusal("--vocab_type=symbol")
        shared = {*inputs.own_ids} & {*targets.own_ids} - {*inputs.tag_ids}
        self._symbols = sorted(shared or ESCAPE_IDS)

    def change(self, inputs: list[int], targets: list[int], random: np.random.Generator) -> None:
        stems = _stems(tuple(inputs), tuple(targets))
        for i, t in ((i + k, t + k) for i, t, size in stems for k in range(1, size - 1)):
            if random.random() < _REPLACED_SHARE:
                inputs[i] = targets[t] = self._symbols[random.integers(len(self._symbols))]
        if stems and random.random() < _UNSEEN_SHARE:
            i, t, size = stems[random.integers(len(stems))]
            k = random.integers(size)
            digits = random.integers(ESCAPE_IDS.start, ESCAPE_IDS.stop, 2 * random.integers(1, 4))
            inputs[i + k : i + k + 1] = targets[t + k : t + k + 1] = digits.tolist()


@functools.lru_cache(1 << 14)
def _stems(inputs: tuple[int, ...], targets: tuple[int, ...]) -> list[difflib.Match]:
    blocks = difflib.SequenceMatcher(None, inputs, targets, autojunk=False).get_matching_blocks()
    return [block for block in blocks if block.size >= _MIN_STEM_LENGTH]


@registry.register_augmentation
class CopyExamples(_CopyingOp):
    """Replaces a share `amount` of the examples by an exercise in copying.

    Both sides become the input's tokens in a random order, some of them swapped for random ones.
    So a model of very few pairs learns to copy what it cannot translate.
    """

    amount = 0.3

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        self._vocab_size = problem.vocab_size["targets"]

    def change(self, inputs: list[int], targets: list[int], random: np.random.Generator) -> None:
        others = random.integers(NUM_RESERVED_TOKENS, self._vocab_size, len(inputs))
        is_swapped = random.random(len(inputs)) < _SWAPPED_SHARE
        inputs[:] = targets[:] = np.where(is_swapped, others, random.permutation(inputs)).tolist()
