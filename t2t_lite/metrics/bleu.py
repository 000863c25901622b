"""T2T's BLEU, which approximates `mteval-v14.pl --international-tokenization`."""

import collections
import math
from collections.abc import Sequence

import regex

__all__ = ["bleu_tokenize", "corpus_bleu"]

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
    translations: Sequence[str], references: Sequence[str], cased: bool = True
) -> float:
    """The score, from 0 to 100, of lines that each have one reference."""
    matches, candidates = dict.fromkeys(_ORDERS, 0), dict.fromkeys(_ORDERS, 0)
    reference_length = 0
    for lines in zip(translations, references, strict=True):
        found, wanted = (bleu_tokenize(line if cased else line.lower()) for line in lines)
        reference_length += len(wanted)
        for order in _ORDERS:
            written = ngrams(found, order)
            matches[order] += (written & ngrams(wanted, order)).total()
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


def ngrams(tokens: Sequence[str], order: int) -> collections.Counter[tuple[str, ...]]:
    return collections.Counter(zip(*(tokens[start:] for start in range(order)), strict=False))
