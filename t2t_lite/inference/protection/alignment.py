"""Finds the place in an output that answers a place in its input."""

import bisect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import regex
from rapidfuzz import fuzz, process

from t2t_lite.errors import UserError

if TYPE_CHECKING:
    from t2t_lite.inference.codec import Codec
    from t2t_lite.inference.engines.engine import Engine

# A word, a punctuation mark, or a character of a script that has no spaces.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNIT = regex.compile(rf"(?V1)[\w--[{_UNSPACED}]]+|(?!\s)\X")
_MIN_SIMILARITY = 60  # Of the spellings of a cognate, in percent.
_SPELLING_WEIGHT, _DIAGONAL_WEIGHT, _DIAGONAL_SHARPNESS = 0.5, 0.05, 12
_MIN_SHARE = 0.5  # How much of an output word must come from a range for it to belong there.

Range = tuple[int, int]
#: From the two texts and the ends of their units, weights `[output units, input units]` or None.
Attend = Callable[[str, str, Sequence[int], Sequence[int]], np.ndarray | None]


def units(text: str) -> list[Range]:
    return [match.span() for match in _UNIT.finditer(text)]


class UnitAttention:
    """The `Attend` of a model: its cross-attention, summed over the tokens of each unit."""

    def __init__(self, engine: "Engine", codec: "Codec") -> None:
        self._engine, self._codec, self._has_attention = engine, codec, True

    def __call__(
        self, source: str, output: str, source_ends: Sequence[int], output_ends: Sequence[int]
    ) -> np.ndarray | None:
        codec = self._codec
        try:
            example = {"inputs": codec.encode("inputs", source)}
            example["targets"] = codec.encode("targets", output)
            if not self._has_attention or max(map(len, example.values())) > codec.input_limit:
                return None
            across = self._tokens_of_units("inputs", source, source_ends)
            down = self._tokens_of_units("targets", output, output_ends)
        except UserError:  # A vocabulary of words may lack one of the output's.
            return None
        try:
            weights = self._engine.attend(example)
        except UserError:
            self._has_attention = False
            return None
        # The lower layers attend to much the same tokens at every step.
        return down @ weights[len(weights) // 2 :].mean(axis=(0, 1)) @ across.T

    def _tokens_of_units(self, feature: str, text: str, ends: Sequence[int]) -> np.ndarray:
        """A mask `[units, tokens]`. A unit has the tokens that it adds to the text before it."""
        added = (
            self._codec.added_length
            if feature == "inputs"
            else len(self._codec.encode(feature, ""))
        )
        counts = np.array([added, *(len(self._codec.encode(feature, text[:x])) for x in ends)]) - 1
        tokens = np.arange(len(self._codec.encode(feature, text)))
        firsts = np.minimum(counts[:-1], counts[1:] - 1)
        return (firsts[:, None] <= tokens) & (tokens < counts[1:, None])


class Alignment:
    """A soft word alignment, from the model's attention, like spellings, and relative position.

    Places and ranges are in characters. Both texts must have more than white space.
    """

    def __init__(self, source: str, output: str, attend: Attend) -> None:
        self._inputs, self._outputs = inputs, outputs = units(source), units(output)
        across, down = ((np.arange(len(x)) + 0.5) / len(x) for x in (inputs, outputs))
        diagonal = np.exp(-_DIAGONAL_SHARPNESS * abs(down[:, None] - across))
        evidence = _DIAGONAL_WEIGHT * _normalize(diagonal)
        attention = attend(source, output, *([end for _, end in x] for x in (inputs, outputs)))
        if attention is not None:
            evidence += _normalize(_normalize(attention.T).T)
        words = ([x[a:b].lower() for a, b in y] for x, y in ((output, outputs), (source, inputs)))
        similarity = process.cdist(*words, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY) / 100
        # Of several words that are spelt alike, the other evidence chooses one.
        matches = _normalize(_normalize((similarity * evidence).T).T) * similarity
        self._weights = _normalize(evidence + _SPELLING_WEIGHT * matches)

    def place(self, place: int) -> int:
        """The boundary that best parts what comes from before a place from what comes after."""
        gains = np.cumsum([0, *self._shares(0, place) - _MIN_SHARE])
        return [0, *(end for _, end in self._outputs)][int(gains.argmax())]

    def range(self, source: Range, free: Sequence[Range]) -> Range | None:
        """The words that come from a range of the input, within one of the `free` ranges."""
        gains, best, found = np.cumsum([0, *self._shares(*source) - _MIN_SHARE]), -np.inf, None
        starts, ends = zip(*self._outputs, strict=True)
        for start, end in free:
            first = bisect.bisect_left(starts, start)
            for last in range(first, bisect.bisect(ends, end)):
                first = last if gains[last] < gains[first] else first
                if gains[last + 1] - gains[first] > best:
                    best, found = gains[last + 1] - gains[first], (starts[first], ends[last])
        return found

    def _shares(self, start: int, end: int) -> np.ndarray:
        """For each output unit, the share of its weight that lies in a range of the input."""
        return self._weights @ np.array([a < end and start < b for a, b in self._inputs])


def _normalize(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
