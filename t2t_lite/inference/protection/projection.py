"""Puts a segment's spans back into an output: sentinels are replaced, and the rest is projected."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from t2t_lite.data_generators.protected_spans import Kind, Span, holds_positional
from t2t_lite.inference.protection.alignment import Alignment, Attend, Range, units
from t2t_lite.inference.protection.masking import Masked

_UNSPACED_LETTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]")
_SHORTCUT_AT_THE_END = regex.compile(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}])\W*$")


class NoRoomError(Exception):
    """The output has too few words for the segment's line ends or tags, or a wrong order."""


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    origin: int  # Where the span begins in the input.


def restore(masked: Masked, output: str, attend: Attend) -> str:
    """A repaired output in the document's syntax, with each of the segment's spans once."""
    if output == masked.text:
        return masked.whole.copy(masked.start, masked.end)
    return _Projection(masked, output, attend).text()


class _Projection:
    def __init__(self, masked: Masked, output: str, attend: Attend) -> None:
        self._masked, self._whole, self._output, self._attend = masked, masked.whole, output, attend
        self._words = [self._edit(*found) for found in masked.fill(output)]

    @functools.cached_property
    def _alignment(self) -> Alignment:
        return Alignment(self._masked.text, self._output, self._attend)

    def text(self) -> str:
        tags = self._tags(self._removed(Kind.OPENING), (0, len(self._output)))
        edits = [*tags, *self._shortcuts(), *self._words, *self._wraps()]
        edits.sort(key=lambda edit: edit[:2])
        origins = [edit.origin for edit in edits if holds_positional(edit.text)]
        if origins != sorted(origins):
            raise NoRoomError
        parts, done = [], 0
        for start, end, text, _ in edits:
            parts += [self._escape(self._output[done:start]), text]
            done = end
        return "".join(parts) + self._escape(self._output[done:])

    def _edit(self, span: Span, start: int, end: int) -> _Edit:
        return _Edit(start, end, self._whole.copy(span.start, span.end), span.start)

    def _removed(self, kind: Kind) -> list[Span]:
        return [span for span in self._masked.removed if span.kind == kind]

    def _is_free(self, place: int) -> bool:
        return not any(word.start < place < word.end for word in self._words)

    def _tags(self, openings: Sequence[Span], within: Range) -> Iterator[_Edit]:
        """Gives each pair words of its own, inside those of the pair around it."""
        places, free, siblings = self._masked.removed, [within], []
        while openings:
            opening, closing = openings[0], self._whole.closings[openings[0]]
            inner = [span for span in openings[1:] if span.start < closing.start]
            openings = openings[1 + len(inner) :]
            if not (found := self._alignment.range((places[opening], places[closing]), free)):
                raise NoRoomError
            start, end = found
            if not (self._is_free(start) and self._is_free(end)):
                raise NoRoomError
            free = [x for a, b in free for x in ((a, min(b, start)), (max(a, end), b))]
            free = [(a, b) for a, b in free if a < b]
            edits = self._edit(opening, start, start), self._edit(closing, end, end)
            siblings.append([edits[0], *self._tags(inner, found), edits[1]])
        return itertools.chain(*sorted(siblings))

    def _wraps(self) -> Iterator[_Edit]:
        """Line ends keep their order, and the lines their proportions. `&nbsp;` keeps its words."""
        output, wraps = self._output, self._removed(Kind.WRAP)
        gaps = [
            (a, b)
            for (_, a), (b, _) in itertools.pairwise(units(output) if wraps else ())
            if self._is_free(a) and (a < b or _UNSPACED_LETTER.match(output, b))
        ]
        if len(gaps) < len(wraps):
            raise NoRoomError
        for to_come, span in zip(range(len(wraps) - 1, -1, -1), wraps, strict=True):
            place = self._masked.removed[span]
            aim = place * len(output) / len(self._masked.text)
            aim = self._alignment.place(place) if span.name else aim
            # In Markdown, a line that began with `-` or `1.` would become a list.
            choices = gaps[: len(gaps) - to_come]
            gap = min(choices, key=lambda x: (not output[x[1]].isalpha(), abs(x[0] - aim)))
            gaps = gaps[gaps.index(gap) + 1 :]
            yield self._edit(span, *gap)

    def _shortcuts(self) -> Iterator[_Edit]:
        """A shortcut keeps its letter if the output has it, and otherwise takes the first."""
        for span in self._removed(Kind.SHORTCUT):
            output, key = self._output, self._masked.text[self._masked.removed[span]]
            places = [
                i
                for i, character in enumerate(output)
                if character.isalnum() and not any(x.start <= i < x.end for x in self._words)
            ]
            same = [i for i in places if output[i].lower() == key.lower()]
            if not same and (end := _SHORTCUT_AT_THE_END.search(output)):  # As in `ファイル(_F)`.
                mark = self._edit(span, end.start(), end.start())
                yield mark._replace(text=f"({mark.text}{key.upper()})")
            elif places:
                place = min(same or places[:1], key=lambda i: output[:i][-1:].isalnum())
                yield self._edit(span, place, place)
            else:
                raise NoRoomError

    def _escape(self, text: str) -> str:
        """Keeps what the model wrote from being read as syntax."""
        text = text.upper() if self._masked.in_capitals else text
        text = self._whole.source.escape(text.translate(self._escapes))
        for character, span in self._masked.spellings.items():
            text = text.replace(character, self._whole.copy(span.start, span.end))
        return text

    @functools.cached_property
    def _escapes(self) -> dict[int, str]:
        """A line that uses a kind of syntax, and never has its characters bare, must get none."""
        whole = self._whole
        found = [whole.text[x.start : x.end] for x in whole.spans if not x.is_markup]
        found += whole.source.reserved
        escapes: dict[str, str] = {}
        if any(re.match(r"<.*>$|&.+;", text) for text in found):
            escapes |= {"&": "&amp;", "<": "&lt;"}
        if any(re.search(r"^%(?!\{)|%[(s]", text) for text in found):
            escapes |= {"%": "%%"}
        if any(text.startswith("{") for text in found):
            escapes |= {"{": "(", "}": ")"}
        plain = whole.plain_text(0, len(whole.text))
        return {ord(character): x for character, x in escapes.items() if character not in plain}
