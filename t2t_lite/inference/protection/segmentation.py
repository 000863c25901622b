"""Cuts a text into the segments that a model reads. What lies between them is copied."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence

from t2t_lite.data_generators import protected_spans
from t2t_lite.data_generators.protected_spans import Kind, Span
from t2t_lite.inference import sentences

_LETTER = re.compile(r"[^\W\d_]")


@dataclasses.dataclass(frozen=True)
class MarkedText:
    """A text with what its document's parser knows of it.

    Attributes:
        line: Its line in the document.
        markup: The spans that the parser has found.
        escape: Writes any other text in the document's syntax.
        reflows: Whether a line end is only a space, as in HTML.
        reserved: `%` or `{`, if it begins a placeholder here although the text may have none.
    """

    text: str
    line: int = 1
    markup: Sequence[Span] = ()
    escape: Callable[[str], str] = str
    reflows: bool = False
    reserved: str = ""


class Segmented:
    """A text, its spans, and its segments: one for each sentence, list item or branch.

    Args:
        spans: From `protected_spans.find`.
        has_all_spans: Whether the built-in kinds were looked for, so that any other is made up.
        splitting: The mode of `sentences.split`.

    Attributes:
        segments: The start and end of each. No pair of tags crosses one's edge.
        may_hold_several: Whether a segment may be several sentences.
    """

    def __init__(
        self, source: MarkedText, spans: Sequence[Span], splitting: str, has_all_spans: bool
    ) -> None:
        self.source, self.text, self._splitting = source, source.text, splitting
        self.spans = _break_pairs_around_breaks(spans)
        self._starts = [span.start for span in self.spans]
        self.closings = _closings(self.spans)
        self.has_all_spans, self.may_hold_several = has_all_spans, False
        breaks = (span for span in self.spans if span.kind == Kind.BREAK)
        parts = (self._trim(*gap) for gap in protected_spans.gaps(breaks, 0, len(self.text)))
        ranges = (self._trim(*sentence) for part in parts for sentence in self._sentences(*part))
        self.segments = [(start, end) for start, end in ranges if self.has_letters(start, end)]

    def spans_in(self, start: int, end: int) -> list[Span]:
        first, last = (bisect.bisect_left(self._starts, place) for place in (start, end))
        return self.spans[first:last]

    def plain_text(self, start: int, end: int) -> str:
        """The text of a range without its spans."""
        gaps = protected_spans.gaps(self.spans_in(start, end), start, end)
        return "".join(self.text[a:b] for a, b in gaps)

    def has_letters(self, start: int, end: int) -> bool:
        return bool(_LETTER.search(self.plain_text(start, end)))

    def copy(self, start: int, end: int) -> str:
        """A range of the text as the document writes it."""
        parts = []
        for span in self.spans_in(start, end):
            if span.is_markup:
                before = self.source.escape(self.text[start : span.start])
                parts += [before, self.text[span.start : span.end]]
                start = span.end
        return "".join(parts) + self.source.escape(self.text[start:end])

    def join(self, outputs: Sequence[str]) -> str:
        """The whole text, with an output in the place of each segment."""
        parts, done = list[str](), 0
        for (start, end), output in zip(self.segments, outputs, strict=True):
            between = self.copy(done, start)
            if parts and between in ("", " "):  # The outputs' script may differ in this.
                between = " " * sentences.needs_space(parts[-1])
            parts += [between, output]
            done = end
        return "".join(parts) + self.copy(done, len(self.text))

    def _trim(self, start: int, end: int) -> tuple[int, int]:
        """Leaves out white space at the edges, and tags around the whole."""
        while start < end:
            spans = self.spans_in(start, end)
            first = spans[0] if spans and spans[0].start == start else None
            last = spans[-1] if spans and spans[-1].end == end else None
            if first and first.kind == Kind.WRAP:
                start = first.end
            elif last and last.kind == Kind.WRAP:
                end = last.start
            elif first and last and self.closings.get(first) == last:
                start, end = first.end, last.start
            elif not first and self.text[start].isspace():
                start += 1
            elif not last and self.text[end - 1].isspace():
                end -= 1
            else:
                break
        return start, end

    def _sentences(self, start: int, end: int) -> list[tuple[int, int]]:
        """Splits a range, but never inside a pair of tags."""
        spans, visible, places = self.spans_in(start, end), "", list[int]()
        gaps = protected_spans.gaps(spans, start, end)
        for (a, b), span in itertools.zip_longest(gaps, spans):
            shown = self.text[a:b] + (_as_seen(span) if span else "")
            visible += shown
            places += [*range(a, b), *[b] * (len(shown) - (b - a))]
        parts, may_hold_several = sentences.split(visible, self._splitting)
        self.may_hold_several |= may_hold_several
        cuts, done = [start], 0
        for part in parts[:-1]:
            done = visible.index(part, done) + len(part)
            cut = places[done]  # The space after the sentence, which follows any closing tag.
            if not any(x.start < cut < self.closings[x].end for x in spans if x in self.closings):
                cuts.append(cut)
        return list(itertools.pairwise([*cuts, end]))


def _as_seen(span: Span) -> str:
    """What a reader sees in the place of a span, as far as the ends of sentences go."""
    if span.stands_for_a_word:
        return "Name"
    return {Kind.WRAP: " ", Kind.ESCAPE: span.name}.get(span.kind, "")


def _closings(spans: Sequence[Span]) -> dict[Span, Span]:
    unclosed, closings = [], {}
    for span in spans:
        if span.kind == Kind.OPENING:
            unclosed.append(span)
        elif span.kind == Kind.CLOSING:
            closings[unclosed.pop()] = span
    return closings


def _break_pairs_around_breaks(spans: Sequence[Span]) -> list[Span]:
    """A pair of tags that holds a break is in no one segment, so both tags become breaks."""
    breaks = [span.start for span in spans if span.kind == Kind.BREAK]
    around = {
        tag
        for pair in _closings(spans).items()
        if bisect.bisect(breaks, pair[0].start) < bisect.bisect(breaks, pair[1].start)
        for tag in pair
    }
    return [span._replace(kind=Kind.BREAK) if span in around else span for span in spans]
