"""Scores of decoded text. Those of numbers aside, each is from 0 to 100."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sacrebleu

from t2t_lite.data_generators.list_programs import explains

__all__: list[str] = []


class Decoded(NamedTuple):
    """For each example: what the model was given, what it wrote, and what was wanted."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    references: Sequence[str]


def _bleu(texts: Decoded) -> float:
    # `force` stops a warning about text that was tokenized beforehand.
    return sacrebleu.BLEU(force=True).corpus_score(texts.outputs, [texts.references]).score


def _chrf(texts: Decoded) -> float:
    return sacrebleu.CHRF().corpus_score(texts.outputs, [texts.references]).score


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
    "bleu": _bleu,
    "chrf": _chrf,
    "exact_match": _exact_match,
    "program_accuracy": lambda texts: (
        100 * float(np.mean(list(map(explains, texts.outputs, texts.inputs))))
    ),
    "rmse": lambda texts: float(np.sqrt(np.mean(_errors(texts) ** 2))),
    "mae": lambda texts: float(np.mean(np.abs(_errors(texts)))),
    "pearson": _pearson,
}
