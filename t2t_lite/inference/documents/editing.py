"""What a format's module is given, and how it puts outputs into its file."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from t2t_lite.inference.protection.segmentation import MarkedText

#: From texts to their outputs.
Decode = Callable[[Sequence[MarkedText]], list[str]]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Replaces ranges that are in order, and keeps every other character."""
    parts, done = [], 0
    for edit in edits:
        parts += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join(parts) + text[done:]


def decode_in_place(text: str, parts: Sequence[tuple[int, MarkedText]], decode: Decode) -> str:
    """Replaces parts of a file by their outputs. Each is given with its start."""
    outputs = decode([part for _, part in parts])
    pairs = zip(parts, outputs, strict=True)
    return apply(text, (Edit(start, start + len(x.text), output) for (start, x), output in pairs))


class LineCounter:
    """The line numbers of places in a text, which must be asked for in order."""

    def __init__(self, text: str) -> None:
        self._text, self._place, self._line = text, 0, 1

    def __call__(self, place: int) -> int:
        self._line += self._text.count("\n", self._place, place)
        self._place = place
        return self._line
