"""Scores of decoded text, each from 0 to 100."""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import sacrebleu

__all__: list[str] = []


class Decoded(NamedTuple):
    """For each example: what the model was given, what it wrote, and what was wanted."""

    inputs: Sequence[Hashable]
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


TEXT_METRICS: dict[str, Callable[[Decoded], float]] = {
    "bleu": _bleu,
    "chrf": _chrf,
    "exact_match": _exact_match,
}
