"""Finds the menu shortcuts among a program's strings: `_File` in GTK, `&File` in Qt and Windows."""

import dataclasses
import re
from collections.abc import Sequence

from t2t_lite.data_generators import protected_spans
from t2t_lite.data_generators.protected_spans import Kind, Span
from t2t_lite.inference.protection.segmentation import MarkedText

_NOT_A_LABEL = re.compile(r"\n.|\w\.\s*$")  # Several lines, or a sentence.


def mark(texts: Sequence[MarkedText]) -> list[MarkedText]:
    """Adds the span of each text's shortcut.

    Within a word, as in `Vie_w`, a mark looks like part of a name. So it counts only if some
    string has the same mark at the start of a word.
    """
    places = list(map(_candidate, texts))
    found = [(x.text, place) for x, place in zip(texts, places, strict=True) if place is not None]
    marks = {text[place] for text, place in found if not text[:place][-1:].isalnum()}
    return [
        dataclasses.replace(x, markup=[*x.markup, Span(place, place + 1, Kind.SHORTCUT)])
        if place is not None and x.text[place] in marks
        else x
        for x, place in zip(texts, places, strict=True)
    ]


def _candidate(source: MarkedText) -> int | None:
    """The place of the only mark in a label, if a letter or a digit follows it."""
    text = source.text
    if ("_" not in text and "&" not in text) or text[0].islower() or _NOT_A_LABEL.search(text):
        return None
    gaps = protected_spans.gaps(protected_spans.find(text, source.markup), 0, len(text))
    places = [i for a, b in gaps for i in range(a, b - 1) if text[i] in "_&" and text[i + 1] != " "]
    if len(places) != 1 or not text[places[0] + 1].isalnum():
        return None
    [place] = places
    is_name = text[:place][-1:].isupper() and text[place + 1].isupper()  # `R&D`, `MAX_SIZE`.
    return None if is_name else place
