r"""T2T's subword scheme: escaping, segmentation, and learning a vocabulary.

A token is escaped so that any text can be spelt with a small alphabet, and ends in `_`:

    a_b\é  ->  a\ub\\\233;_      (when é is outside the alphabet)
"""

import collections
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

__all__: list[str] = []

ESCAPE_CHARACTERS = frozenset("\\_u;0123456789")

_ESCAPE = re.compile(r"\\u|\\\\|\\([0-9]+);")
# The cost of learning from a token grows with the square of its length, so only this much counts.
_LONGEST_TOKEN_LEARNT = 1000
_LONGEST_PREFIX = 16


def escape(token: str, alphabet: Collection[str]) -> str:
    token = token.replace("\\", "\\\\").replace("_", "\\u")
    return "".join(c if c in alphabet and c != "\n" else f"\\{ord(c)};" for c in token) + "_"


def unescape(piece: str) -> str:
    """Undoes `escape`, given the token without its final `_`."""

    def restore(match: re.Match[str]) -> str:
        if match[1] is None:
            return "_" if match[0] == "\\u" else "\\"
        try:
            return chr(int(match[1]))
        except (ValueError, OverflowError):
            return "\u3013"

    return _ESCAPE.sub(restore, piece)


class Segmenter:
    """Splits escaped tokens from left to right by longest match."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._entries = set(entries)
        heads = {entry[:_LONGEST_PREFIX] for entry in self._entries}
        self._prefixes = {head[:end] for head in heads for end in range(1, len(head) + 1)}
        # The rare longer entries are found by their lengths: all their prefixes would fill memory.
        self._long_lengths: dict[str, set[int]] = {}
        for entry in self._entries:
            if len(entry) > _LONGEST_PREFIX:
                self._long_lengths.setdefault(entry[:_LONGEST_PREFIX], set()).add(len(entry))

    def __call__(self, escaped: str) -> list[str]:
        """The pieces. A character that no entry spells comes back as a piece of its own."""
        if escaped in self._entries:
            return [escaped]
        pieces = []
        start, length = 0, len(escaped)
        while start < length:
            longest = end = start + 1
            while end <= length and (candidate := escaped[start:end]) in self._prefixes:
                if candidate in self._entries:
                    longest = end
                end += 1
            if end - start > _LONGEST_PREFIX:
                for size in self._long_lengths.get(escaped[start : end - 1], ()):
                    if escaped[start : start + size] in self._entries:
                        longest = max(longest, min(start + size, length))
            pieces.append(escaped[start:longest])
            start = longest
        return pieces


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
        self._alphabet = set("".join([*token_counts, *reserved_tokens])) | ESCAPE_CHARACTERS
        self._alphabet.discard("\n")  # It is always escaped, and would break the file's lines.
        self._reserved = [escape(token, self._alphabet) for token in reserved_tokens]
        self._longest = (max_subtoken_length or _LONGEST_TOKEN_LEARNT + 1) - 1
        self._tokens = [
            (escape(token[:_LONGEST_TOKEN_LEARNT], self._alphabet), count)
            for token, count in token_counts.items()
        ]
        self._from_characters = self._count_tails(list)

    def learn(self, min_count: float, num_iterations: int = 4) -> list[str]:
        """The entries of the vocabulary whose subwords occur at least `min_count` times."""
        entries = self._select(self._from_characters, max(min_count, 1))
        for _ in range(num_iterations - 1):
            entries = self._select(self._count_tails(Segmenter(entries)), max(min_count, 1))
        return entries

    def learn_to_size(self, size: int, low: int, high: int, num_iterations: int = 4) -> list[str]:
        """Bisects the threshold from `low` to `high`, and returns the vocabulary nearest `size`."""
        probes = []
        while True:
            threshold = (low + high) // 2
            probes.append(self.learn(threshold, num_iterations))
            excess = len(probes[-1]) - size
            if 100 * abs(excess) < size or low >= high or threshold < 2:
                return min(probes, key=lambda entries: abs(len(entries) - size))
            low, high = (threshold + 1, high) if excess > 0 else (low, threshold - 1)

    def _count_tails(self, segment: Callable[[str], list[str]]) -> dict[int, dict[str, int]]:
        """Counts, by length, what stands between each piece's start and its token's end."""
        tails: dict[int, dict[str, int]] = collections.defaultdict(dict)
        for token, count in self._tokens:
            start = 0
            for piece in segment(token):
                tail = token[start : start + self._longest]
                peers = tails[len(tail)]
                peers[tail] = peers.get(tail, 0) + count
                start += len(piece)
        return tails

    def _select(self, tails: dict[int, dict[str, int]], min_count: float) -> list[str]:
        """Keeps the frequent strings, longest first.

        A string that is too rare hands its count to itself less its last character. That equals
        T2T's counting of every substring and subtracting each kept one from its prefixes.
        """
        kept = []
        handed_down: dict[str, int] = {}
        for length in range(max(tails, default=1), 1, -1):
            counts, handed_down = handed_down, {}
            for string, count in tails.get(length, {}).items():
                counts[string] = counts.get(string, 0) + count
            for string, count in counts.items():
                if count >= min_count:
                    kept.append((count, string))
                else:
                    handed_down[string[:-1]] = handed_down.get(string[:-1], 0) + count
        singles = tails.get(1, {})
        kept += [(handed_down.get(c, 0) + singles.get(c, 0), c) for c in self._alphabet]
        return self._reserved + [string for _, string in sorted(kept, reverse=True)]
