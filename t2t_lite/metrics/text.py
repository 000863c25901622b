"""Scores of decoded text. Those of numbers aside, each is a percentage."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import regex
import sacrebleu
from rapidfuzz.distance import LCSseq, Levenshtein

from t2t_lite.data_generators.catalogue.list_programs import explains
from t2t_lite.metrics.bleu import ngrams

__all__: list[str] = []

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+", regex.V1)


class Decoded(NamedTuple):
    """For each example: what the model was given, what it wrote, and what was wanted."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    references: Sequence[str]


def of_sacrebleu(name: str, tokenize: str | None = None) -> sacrebleu.metrics.base.Metric:
    # `force` stops a warning about text that was tokenized beforehand.
    return sacrebleu.BLEU(force=True, tokenize=tokenize) if name == "bleu" else sacrebleu.CHRF()


def _by_sacrebleu(name: str) -> Callable[[Decoded], float]:
    return lambda texts: of_sacrebleu(name).corpus_score(texts.outputs, [texts.references]).score


def _word_error_rate(texts: Decoded) -> float:
    """The edits that turn the outputs into the references, for each hundred words of those."""
    found, wanted = ([text.split() for text in side] for side in texts[1:])
    return 100 * sum(map(Levenshtein.distance, found, wanted)) / max(sum(map(len, wanted)), 1)


def _rouge(order: int | None) -> Callable[[Decoded], float]:
    """The mean F1 of n-grams, or with no `order` of the longest common subsequence.

    Words are runs of letters and digits of any script, in lower case, and not stemmed.
    """

    def f1(output: str, reference: str) -> float:
        found, wanted = (_WORD.findall(text.lower()) for text in (output, reference))
        if order is None:
            return 2 * LCSseq.similarity(found, wanted) / max(len(found) + len(wanted), 1)
        ours, theirs = ngrams(found, order), ngrams(wanted, order)
        return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)

    return lambda texts: 100 * float(np.mean(list(map(f1, texts.outputs, texts.references))))


def _exact_match(texts: Decoded) -> float:
    """Counts each distinct input once, as right if its output is any of its references."""
    accepted = collections.defaultdict(set)
    for given, reference in zip(texts.inputs, texts.references, strict=True):
        accepted[given].add(reference)
    outputs = dict(zip(texts.inputs, texts.outputs, strict=True))
    return 100 * sum(outputs[given] in accepted[given] for given in outputs) / len(outputs)


def _numbers(texts: Decoded) -> np.ndarray:
    """`[2, N]`: all the numbers in the outputs, and in the references."""
    return np.array([" ".join(side).split() for side in texts[1:]], float)


def _errors(texts: Decoded) -> np.ndarray:
    return np.subtract(*_numbers(texts))


def _pearson(texts: Decoded) -> float:
    """0 if either side is constant."""
    numbers = _numbers(texts)
    return float(np.corrcoef(numbers)[0, 1]) if np.ptp(numbers, axis=1).all() else 0.0


TEXT_METRICS: dict[str, Callable[[Decoded], float]] = {
    "bleu": _by_sacrebleu("bleu"),
    "chrf": _by_sacrebleu("chrf"),
    "wer": _word_error_rate,
    "rouge_1": _rouge(1),
    "rouge_2": _rouge(2),
    "rouge_l": _rouge(None),
    "exact_match": _exact_match,
    "program_accuracy": lambda texts: (
        100 * float(np.mean(list(map(explains, texts.outputs, texts.inputs))))
    ),
    "rmse": lambda texts: float(np.sqrt(np.mean(_errors(texts) ** 2))),
    "mae": lambda texts: float(np.mean(np.abs(_errors(texts)))),
    "pearson": _pearson,
}
