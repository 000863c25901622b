"""Checks an output against its input, for the flags that `docs/real-text.md` lists."""

import collections
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

# A thousands separator may change in translation, and so may the script of the digits.
_NUMBER = re.compile(r"\d{1,3}(?:[.,'\s]\d{3})+(?!\d)|\d{1,100}")
# A phrase twice, a word three times, or a syllable five times. Languages double words themselves.
_LOOP = re.compile(r"\b((?:\w+ ){2,12})\1|\b(\w+ )\2{2}|([^\W\d]{1,6})\3{4}")
_LENGTH_FACTOR, _LENGTH_SLACK = 2, 4


def repeats(source: str, output: str) -> bool:
    """Whether an output has a repetition loop, and its input has none."""
    return _has_loop(output) and not _has_loop(source)


def changes_numbers(source: str, output: str, may_omit: bool = False) -> bool:
    given, written = _numbers(source), _numbers(output)
    return not written.keys() <= given.keys() if may_omit else given != written


def check(
    source: str, output: str, lengths: tuple[int, int], corpus: Mapping[str, Any], translates: bool
) -> Iterator[str]:
    """The flags of a model from text to text.

    Args:
        lengths: Of the input and the output, in tokens.
        translates: Whether the output should have all that the input says, unlike a summary.
    """
    expected = lengths[0] * corpus.get("length_ratio", 1)
    if translates and (lengths[1] + _LENGTH_SLACK / 2) * _LENGTH_FACTOR < expected:
        yield "too_short"
    if translates and lengths[1] > expected * _LENGTH_FACTOR + _LENGTH_SLACK:
        yield "too_long"
    if corpus.get("words"):  # Phones repeat, and tones are digits.
        return
    if repeats(source, output):
        yield "repeats"
    if changes_numbers(source, output, may_omit=not translates):
        yield "number_changed"


@functools.lru_cache(4096)  # Protection and the flags ask about the same outputs.
def _has_loop(text: str) -> bool:
    return bool(_LOOP.search(" ".join(re.findall(r"\w+", text.lower())) + " "))


def _numbers(text: str) -> collections.Counter[str]:
    digits = (filter(str.isdecimal, number) for number in _NUMBER.findall(text))
    return collections.Counter("".join(str(int(x)) for x in each).lstrip("0") for each in digits)
