"""T2T's BLEU, which approximates `mteval-v14.pl --international-tokenization`."""

import collections
import functools
import math
import operator
from collections.abc import Sequence

import regex

__all__ = ["bleu_tokenize", "corpus_bleu"]

#: One list of lines for each reference translation, as sacreBLEU takes them.
ReferenceSets = Sequence[Sequence[str]]

_ORDERS = (1, 2, 3, 4)
_PUNCTUATION = r"((?!\\)\p{P})"  # T2T's character class lost its backslash.
_PASSES = [
    (regex.compile(rf"(\D){_PUNCTUATION}"), r"\1 \2 "),
    (regex.compile(rf"{_PUNCTUATION}(\D)"), r" \1 \2"),
    (regex.compile(r"(\p{S})"), r" \1 "),
]


def bleu_tokenize(text: str) -> list[str]:
    """Splits off symbols, and punctuation unless it stands between digits as in `1,000.5`."""
    for pattern, spaced in _PASSES:
        text = pattern.sub(spaced, text)
    return text.split()


def corpus_bleu(
    translations: Sequence[str], references: Sequence[str] | ReferenceSets, cased: bool = True
) -> float:
    """Computes corpus-level BLEU, from 0 to 100.

    Args:
        translations: The lines to score.
        references: One reference for each line, or several such lists. As in sacreBLEU, an n-gram's
            count is then clipped to its highest in any reference, and the brevity penalty uses the
            reference of the closest length.
        cased: Whether case matters.
    """
    matches, candidates = dict.fromkeys(_ORDERS, 0), dict.fromkeys(_ORDERS, 0)
    reference_length = 0
    by_line = references_by_line(as_reference_sets(references))
    for translation, choices in zip(translations, by_line, strict=True):
        found, *wanted = (bleu_tokenize(x if cased else x.lower()) for x in (translation, *choices))
        reference_length += min((abs(len(x) - len(found)), len(x)) for x in wanted)[1]
        for order in _ORDERS:
            written = ngrams(found, order)
            allowed = functools.reduce(operator.or_, (ngrams(x, order) for x in wanted))
            matches[order] += (written & allowed).total()
            candidates[order] += written.total()
    if not candidates[1]:
        return 0.0

    log_precisions, smoothing = 0.0, 1.0
    for order in filter(candidates.get, _ORDERS):
        if not matches[order]:
            smoothing /= 2
        log_precisions += math.log((matches[order] or smoothing) / candidates[order])
    log_brevity = min(0.0, 1 - reference_length / candidates[1])
    return 100 * math.exp(log_precisions / len(_ORDERS) + log_brevity)


def as_reference_sets(references: Sequence[str] | ReferenceSets) -> ReferenceSets:
    """Wraps a single list of references, and leaves several as they are."""
    lines = [line for line in references if isinstance(line, str)]
    return [lines] if len(lines) == len(references) else references


def references_by_line(references: ReferenceSets) -> list[list[str]]:
    """Lists each line's references. A blank one counts only where the line has no other."""
    return [[x for x in choices if x] or [""] for choices in zip(*references, strict=True)]


def ngrams(tokens: Sequence[str], order: int) -> collections.Counter[tuple[str, ...]]:
    return collections.Counter(zip(*(tokens[start:] for start in range(order)), strict=False))
