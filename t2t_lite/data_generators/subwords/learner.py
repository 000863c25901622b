"""Learns a subword vocabulary that is byte-identical to T2T's.

T2T segments every token, counts each substring that begins at a segment boundary, and keeps the
frequent ones, longest first, subtracting each one's count from its prefixes. Then it segments the
tokens with the kept strings and repeats. Here the substrings are the nodes of one trie, so that an
iteration is a few array operations.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from t2t_lite.data_generators.subwords import segmentation

# The cost of learning from a token grows with the square of its length, so only this much counts.
_MAX_TOKEN_LENGTH = 1000


class _Text(NamedTuple):
    """The escaped tokens, end to end. The arrays but `starts` have an element for each position."""

    string: str
    starts: np.ndarray  # Of the tokens.
    letters: np.ndarray  # Indices into the alphabet.
    remaining: np.ndarray  # The characters from here to the token's end.
    counts: np.ndarray  # The token's.


class _Trie:
    """A trie of the substrings, up to `longest` characters, that occur `min_count` times or more.

    Nodes are numbered by length, and the first are the alphabet.

    Attributes:
        levels: The nodes of each length from 2 up.
        parents: For each node, the node of its string without the last character.
        lengths, positions: For each node, how long its string is, and somewhere that it begins.
        deepest: For each position in the text, the node of the longest string that begins there.
    """

    def __init__(self, text: _Text, letter_count: int, min_count: float, longest: int) -> None:
        self.min_count, self.deepest = min_count, text.letters.copy()
        parents, positions = [np.arange(letter_count)], [np.zeros(letter_count, np.int64)]
        growing, first = np.arange(len(text.letters), dtype=np.int32), letter_count
        for length in range(2, longest + 1):
            growing = growing[text.remaining[growing] >= length]
            if not len(growing):
                break
            keys = self.deepest[growing] * np.int64(letter_count)
            keys, found = np.unique(keys + text.letters[growing + length - 1], return_inverse=True)
            is_frequent = np.bincount(found, text.counts[growing]) >= min_count
            growing, found = growing[is_frequent[found]], found[is_frequent[found]]
            nodes = (is_frequent.cumsum() - 1)[found]
            parents.append(keys[is_frequent] // letter_count)
            positions.append(np.zeros_like(parents[-1]))
            positions[-1][nodes], self.deepest[growing] = growing, first + nodes
            first += len(parents[-1])
        sizes = list(map(len, parents))
        self.levels = [slice(*ends) for ends in itertools.pairwise(np.cumsum(sizes))]
        self.parents, self.positions = np.concatenate(parents), np.concatenate(positions)
        self.lengths = np.repeat(np.arange(1, len(sizes) + 1), sizes)


class _Vocabulary(NamedTuple):
    trie: _Trie
    counts: np.ndarray  # For each node.
    is_kept: np.ndarray


class Learner:
    """Learns vocabularies from one corpus, at any threshold.

    Args:
        token_counts: How often each token of the tokenizer occurs.
        reserved_tokens: The first entries of every vocabulary.
        max_subtoken_length: Entries are shorter than this.
    """

    def __init__(
        self,
        token_counts: Mapping[str, int],
        reserved_tokens: Sequence[str],
        max_subtoken_length: int | None,
    ) -> None:
        alphabet = set("".join([*token_counts, *reserved_tokens])) | segmentation.ESCAPE_CHARACTERS
        alphabet.discard("\n")  # It is always escaped, and would break the file's lines.
        self._alphabet = sorted(alphabet)
        self._reserved = [segmentation.escape(token, alphabet) for token in reserved_tokens]
        self._longest = (max_subtoken_length or _MAX_TOKEN_LENGTH + 1) - 1
        tokens = [segmentation.escape(t[:_MAX_TOKEN_LENGTH], alphabet) for t in token_counts]
        self._text = _concatenate(tokens, list(token_counts.values()), self._alphabet)
        self._reserved_positions = _suffix_positions(tokens, self._text.starts, self._reserved)
        self._trie: _Trie | None = None

    def learn(self, min_count: float, num_iterations: int = 4) -> list[str]:
        """The entries of the vocabulary whose subwords occur at least `min_count` times."""
        return self._entries(self._vocabulary(min_count, num_iterations))

    def learn_to_size(self, size: int, low: int, high: int, num_iterations: int = 4) -> list[str]:
        """Bisects the threshold from `low` to `high`, and returns the vocabulary nearest `size`."""
        probes = []
        while True:
            threshold = (low + high) // 2
            vocabulary = self._vocabulary(threshold, num_iterations)
            excess = len(self._reserved) + int(vocabulary.is_kept.sum()) - size
            probes.append((abs(excess), vocabulary))
            if 100 * abs(excess) < size or low >= high or threshold < 2:
                return self._entries(min(probes, key=lambda probe: probe[0])[1])
            low, high = (threshold + 1, high) if excess > 0 else (low, threshold - 1)

    def _vocabulary(self, min_count: float, num_iterations: int) -> _Vocabulary:
        min_count = max(min_count, 1)
        if self._trie is None or self._trie.min_count > min_count:
            floor = max(min_count / 8, min(min_count, 2))  # It serves the next probes too.
            self._trie = _Trie(self._text, len(self._alphabet), floor, self._longest)
        vocabulary = self._select(self._trie, np.arange(len(self._text.letters)), min_count)
        for _ in range(num_iterations - 1):
            vocabulary = self._select(self._trie, self._piece_starts(vocabulary), min_count)
        return vocabulary

    def _select(self, trie: _Trie, starts: np.ndarray, min_count: float) -> _Vocabulary:
        """Keeps the frequent strings. One that is too rare hands its count to its parent."""
        starts = starts if self._longest else starts[:0]
        counts = np.zeros(len(trie.parents))
        counts += np.bincount(trie.deepest[starts], self._text.counts[starts], len(counts))
        for level in reversed(trie.levels):
            rare = np.where(counts[level] < min_count, counts[level], 0)
            np.add.at(counts, trie.parents[level], rare)
        return _Vocabulary(trie, counts, (counts >= min_count) | (trie.lengths == 1))

    def _piece_starts(self, vocabulary: _Vocabulary) -> np.ndarray:
        """Segments all tokens at once, from left to right by longest match."""
        trie, text = vocabulary.trie, self._text
        matched = trie.lengths.copy()  # The longest entry that each node's string begins with.
        for level in trie.levels:
            shorter = matched[trie.parents[level]]
            matched[level] = np.where(vocabulary.is_kept[level], matched[level], shorter)
        steps = matched[trie.deepest]
        steps[self._reserved_positions] = text.remaining[self._reserved_positions]
        starts = [text.starts]
        while len(positions := starts[-1]):
            starts.append(
                (positions + steps[positions])[steps[positions] < text.remaining[positions]]
            )
        return np.concatenate(starts)

    def _entries(self, vocabulary: _Vocabulary) -> list[str]:
        trie, counts, is_kept = vocabulary
        spans = np.stack([trie.positions, trie.positions + trie.lengths], 1)[is_kept].tolist()
        longer = [self._text.string[start:end] for start, end in spans[len(self._alphabet) :]]
        ranked = sorted(zip(counts[is_kept].tolist(), self._alphabet + longer, strict=True))
        return self._reserved + [string for _, string in reversed(ranked)]


def _concatenate(tokens: list[str], counts: list[int], alphabet: list[str]) -> _Text:
    def codes(string: str) -> np.ndarray:
        return np.frombuffer(string.encode("utf-32-le", "surrogatepass"), "<u4")

    string, lengths = "".join(tokens), np.fromiter(map(len, tokens), np.int64)
    ends = lengths.cumsum()
    letters = np.searchsorted(codes("".join(alphabet)), codes(string)).astype(np.int32)
    remaining = (ends.repeat(lengths) - np.arange(len(string))).astype(np.int32)
    return _Text(
        string, ends - lengths, letters, remaining, np.array(counts, float).repeat(lengths)
    )


def _suffix_positions(tokens: list[str], starts: np.ndarray, endings: list[str]) -> list[int]:
    """Where in the text a token's rest is one of `endings`."""
    any_ending = tuple(endings)
    return [
        start + len(token) - len(ending)
        for token, start in zip(tokens, starts.tolist(), strict=True)
        if token.endswith(any_ending)
        for ending in endings
        if token.endswith(ending)
    ]
