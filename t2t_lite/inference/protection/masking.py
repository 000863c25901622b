"""One segment as the model reads it, and the repair of what the model writes.

A span that stands for a word is replaced by a sentinel, such as `X1`, which the model copies.
Pairs of tags, line ends and shortcut marks are taken out, and `projection.py` puts them back.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator

from t2t_lite.data_generators import protected_spans
from t2t_lite.data_generators.protected_spans import SENTINEL_LETTERS, Kind, Span
from t2t_lite.inference.protection.alignment import Alignment, Attend
from t2t_lite.inference.protection.segmentation import Segmented

_QUOTES = '"“”„«»'
_GLUE = re.compile(r"[\d.:/_@#=+-]*")  # Between these, placeholders make one word, as in `%d:%02d`.
_DIGITS = re.compile(r"\d*")


@dataclasses.dataclass
class Slot:
    """A span that the model carries.

    Attributes:
        place: Where its sentinel begins in the masked text.
        pattern: What counts as the sentinel in an output.
    """

    span: Span
    place: int
    sentinel: str
    pattern: str


class Masked:
    """A segment whose spans are hidden from the model.

    Args:
        knows: Whether the model's vocabulary has a character.

    Attributes:
        text: What the model reads.
        removed: The spans that have no sentinel, each with its place in `text`.
        spellings: The escapes within words, such as `&eacute;`, by the character that they write.
        in_capitals: Whether the output is to be put in capitals, as the input was.
    """

    def __init__(
        self, whole: Segmented, start: int, end: int, knows: Callable[[str], bool]
    ) -> None:
        self.whole, self.start, self.end, self.text = whole, start, end, ""
        self.slots: list[Slot] = []
        self.removed: dict[Span, int] = {}
        self.spellings: dict[str, Span] = {}
        self.in_capitals = False
        self._plain = whole.plain_text(start, end)
        unused = (x for x in SENTINEL_LETTERS if not re.search(rf"(?i){x} ?\d", self._plain))
        self._letter = next(unused, "XX")
        for span in self._grouped_spans():
            self.text += whole.text[start : span.start]
            self.text += self._mask(span, knows)
            start = span.end
        self.text += whole.text[start:end]

    @property
    def own_text(self) -> str:
        """The text without its sentinels."""
        starts = [0, *(slot.place + len(slot.sentinel) for slot in self.slots)]
        ends = [*(slot.place for slot in self.slots), None]
        return "".join(self.text[start:end] for start, end in zip(starts, ends, strict=True))

    def recase(self, truecase: Callable[[str], str]) -> None:
        given, self.text = self.text, truecase(self.text)
        self.in_capitals = given != self.text and given.isupper()

    def _grouped_spans(self) -> Iterator[Span]:
        """Spans that touch count as one word, and so do tags with no letter between them."""
        whole, word, done = self.whole, None, self.start
        for first in whole.spans_in(self.start, self.end):
            if first.start < done:
                continue
            span, closing = first, whole.closings.get(first)
            if closing and not whole.has_letters(first.start, closing.end):
                inside = {x.kind for x in whole.spans_in(first.start, closing.end)}
                kind = Kind.POSITIONAL if Kind.POSITIONAL in inside else Kind.WORD
                span = Span(first.start, closing.end, kind)
            is_word = span.stands_for_a_word
            if is_word and (digits := _DIGITS.match(whole.text, span.end, self.end)):
                following = whole.spans_in(span.end, digits.end())
                span = span._replace(end=following[0].start if following else digits.end())
            done = span.end
            is_joinable = is_word or span.kind == Kind.ESCAPE
            if word and is_joinable and _GLUE.fullmatch(whole.text, word.end, span.start):
                kind = Kind.POSITIONAL if span.kind == Kind.POSITIONAL else word.kind
                word = Span(word.start, span.end, kind)
                continue
            yield from [word] if word else []
            yield from [] if is_word else [span]
            word = span if is_word else None
        yield from [word] if word else []

    def _mask(self, span: Span, knows: Callable[[str], bool]) -> str:
        """What the model reads in the place of a span."""
        if span.kind in (Kind.OPENING, Kind.CLOSING, Kind.WRAP, Kind.SHORTCUT):
            self.removed[span] = len(self.text)
            return " " * (span.kind == Kind.WRAP)
        character, text = span.name, self.whole.text
        if span.kind == Kind.ESCAPE and len(character) == 1:
            is_in_word = (
                text[span.start - 1 : span.start].isalpha() and text[span.end :][:1].isalpha()
            )
            if character.isalpha() or (is_in_word and character in "'’\xad"):
                self.spellings[character] = span
                return character
            alike = _QUOTES if character in _QUOTES else character
            if knows(character) and not character.isdigit() and set(alike).isdisjoint(self._plain):
                self.slots.append(Slot(span, len(self.text), character, f"[{re.escape(alike)}]"))
                return character
        number = 1 + sum(len(slot.sentinel) > 1 for slot in self.slots)
        pattern = rf"(?i:{self._letter}) ?{number}(?!\d)"
        self.slots.append(Slot(span, len(self.text), f"{self._letter}{number}", pattern))
        return self.slots[-1].sentinel

    def locate(self, output: str) -> list[tuple[Slot | None, int, int]]:
        """The sentinels of an output in order. One that is doubled or made up has no slot."""
        made_up = protected_spans.find_syntax(output) if self.whole.has_all_spans else ()
        ranges = {(x.start, x.end) for x in made_up}
        if self.slots:
            ranges |= {x.span() for x in re.finditer(rf"(?i){self._letter}\d+", output)}
        found: dict[tuple[int, int], Slot | None] = dict.fromkeys(ranges)
        for pattern, group in itertools.groupby(self._by_pattern(), lambda slot: slot.pattern):
            slots = list(group)
            for match in re.finditer(pattern, output):
                is_character = match.end() - match.start() == 1
                if is_character and any(a <= match.start() < b for a, b in ranges):
                    continue
                if slots or not is_character:  # Another `&` or `"` is only text.
                    found[match.span()] = slots.pop(0) if slots else None
        in_order, done = [], 0
        for start, end in sorted(found, key=lambda x: (x[0], -x[1])):
            if start >= done:
                in_order.append((found[start, end], start, done := end))
        return in_order

    def count_faults(self, output: str) -> int:
        """How many sentinels an output loses, doubles, makes up or puts out of order."""
        found = [slot for slot, _, _ in self.locate(output)]
        kept = list(filter(None, found))
        is_reordered = _positional(kept) != sorted(_positional(kept), key=lambda x: x.place)
        return len(self.slots) + len(found) - 2 * len(kept) + is_reordered

    def repair(self, output: str, attend: Attend) -> str:
        """The output with each sentinel once. It is empty if nothing of the output is left."""
        while surplus := [x[1:] for x in self.locate(output) if x[0] is None]:
            start, end = surplus[-1]
            before, after = output[:start], output[end:]
            output = (before if after[:1].isalnum() else before.rstrip()) + after
        if not (output := output.strip()):
            return ""
        found = self.locate(output)
        if lost := [x for x in self.slots if all(x is not slot for slot, _, _ in found)]:
            alignment = Alignment(self.text, output, attend)
            places = [(alignment.place(slot.place), slot.place, slot.sentinel) for slot in lost]
            for aligned, _, sentinel in sorted(places, reverse=True):
                place = next((end for _, start, end in found if start < aligned < end), aligned)
                before, after = output[:place], output[place:]
                output = f"{before} {sentinel}{' ' * after[:1].isalnum()}{after}".strip()
        return output

    def fill(self, output: str) -> list[tuple[Span, int, int]]:
        """The span for each sentinel of a repaired output. Positional ones keep their order."""
        ordered = iter(_positional(self.slots))
        return [
            ((next(ordered) if slot.span.kind == Kind.POSITIONAL else slot).span, start, end)
            for slot, start, end in self.locate(output)
            if slot
        ]

    def _by_pattern(self) -> list[Slot]:
        return sorted(self.slots, key=lambda slot: slot.pattern)


def _positional(slots: list[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.span.kind == Kind.POSITIONAL]
