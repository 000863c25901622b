r"""T2T's subword scheme: escaping and segmentation.

A token is escaped so that any text can be encoded with a small alphabet, and ends in `_`:

    a_b\é  ->  a\ub\\\233;_      (when é is outside the alphabet)
"""

import collections
import re
from collections.abc import Iterable

ESCAPE_CHARACTERS = frozenset("\\_u;0123456789")

_ESCAPE = re.compile(r"\\u|\\\\|\\([0-9]+);")


def escape(token: str, alphabet: set[str]) -> str:
    token = token.replace("\\", "\\\\").replace("_", "\\u")
    if alphabet.issuperset(token) and "\n" not in token:
        return token + "_"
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
        lengths: dict[str, set[int]] = collections.defaultdict(lambda: {2})
        for entry in self._entries:
            if len(entry) > 2:
                lengths[entry[:3]].add(len(entry))
        # For any three characters, the lengths that are worth trying, longest first.
        self._lengths = {head: sorted(found, reverse=True) for head, found in lengths.items()}

    def __call__(self, escaped: str) -> list[str]:
        """Returns the pieces. A character outside the vocabulary is a piece of its own."""
        pieces, entries, lengths = [], self._entries, self._lengths.get
        start, end = 0, len(escaped)
        while start < end:
            for length in lengths(escaped[start : start + 3], (2,)):
                if (piece := escaped[start : start + length]) in entries:
                    break
            else:
                piece = escaped[start]
            pieces.append(piece)
            start += len(piece)
        return pieces
