"""Augmentations of token ids."""

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders import spans
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.text_encoder import NUM_RESERVED_TOKENS, TokenTextEncoder
from t2t_lite.errors import UserError
from t2t_lite.pipeline.augmentation import Op, State


class _TextOp(Op):
    """The base class of text ops. They never change a task prefix or a language code."""

    kinds = frozenset({"symbol"})

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        encoder = problem.vocabulary[self.inputs]
        prefixes = [problem.prefix.get(self.inputs, "")]
        prefixes += [task["prefix"] for task in problem.tasks.values()]
        starts = [encoder.encode(prefix.rstrip()) for prefix in prefixes if prefix]
        self._starts = sorted([*starts, getattr(encoder, "start_ids", [])], key=len, reverse=True)

    def _select(self, ids: np.ndarray, state: State) -> np.ndarray:
        """A mask that selects each id with probability `amount`, but never a prefix or EOS."""
        chosen = (state.random.random(len(ids)) < self.amount) & (ids >= NUM_RESERVED_TOKENS)
        chosen[: next((len(s) for s in self._starts if ids[: len(s)].tolist() == s), 0)] = False
        return chosen


@registry.register_augmentation
class TokenDropout(_TextOp):
    """Drops a share `amount` of the ids, though never all of an example's."""

    amount = 0.1

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        kept = data[~self._select(data, state)]
        return kept if (kept >= NUM_RESERVED_TOKENS).any() else data


@registry.register_augmentation
class SubwordSampling(_TextOp):
    """Subword regularisation: splits a share `amount` of the pieces into smaller ones."""

    amount = 0.1

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        encoder = problem.vocabulary[self.inputs]
        self._pieces = encoder.decode_list(range(problem.vocab_size[self.inputs]))
        self._ids = {piece: i for i, piece in enumerate(self._pieces) if not _is_special(piece)}
        if not self._ids or isinstance(encoder, TokenTextEncoder):
            raise UserError(
                "subword_sampling needs a vocabulary of subwords. Take it out of the hparam "
                "augmentation."
            )

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        ids = data.tolist()
        for position in np.flatnonzero(self._select(data, state))[::-1]:
            piece = self._pieces[ids[position]]
            if piece in self._ids and len(piece) > 1:
                cut = state.random.integers(1, len(piece))
                halves = self._encode_greedily(piece[:cut]), self._encode_greedily(piece[cut:])
                if all(halves):
                    ids[position : position + 1] = halves[0] + halves[1]
        return np.array(ids)

    def _encode_greedily(self, text: str) -> list[int]:
        """Encodes by greedy longest match. Returns no ids if a character has no piece."""
        ids = []
        while text:
            end = next((n for n in range(len(text), 0, -1) if text[:n] in self._ids), 0)
            if not end:
                return []
            ids.append(self._ids[text[:end]])
            text = text[end:]
        return ids


@registry.register_augmentation
class FreshSpans(Op):
    """Dynamic masking: masks new spans of a span-corruption example, and skips any other."""

    kinds = frozenset({"symbol"})

    def __init__(self) -> None:
        super().__init__(["inputs", "targets"])

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        self._sentinels = spans.sentinels(problem.vocabulary["targets"])

    def forward(self, data: list[np.ndarray], state: State) -> list[np.ndarray]:
        inputs, targets = (ids.tolist() for ids in data)
        restored = spans.restore(inputs, targets, self._sentinels)
        if restored is None:
            return data
        return list(map(np.array, spans.corrupt(*restored, self._sentinels, state.random)))


def _is_special(piece: object) -> bool:
    """Whether it is a piece such as `<EOS>` or `<0x0A>`, whose name is not its text."""
    return not isinstance(piece, str) or (piece.startswith("<") and piece.rstrip("_").endswith(">"))
