"""Minimum Bayes risk (MBR) decoding, with chrF as the utility."""

from collections.abc import Sequence

import numpy as np
import sacrebleu


def mbr_rank(texts: Sequence[str]) -> list[int]:
    """The indices of the distinct texts, by descending mean chrF against all of them."""
    metric, distinct = sacrebleu.CHRF(), list(dict.fromkeys(texts))
    counts = [texts.count(text) for text in distinct]
    utilities = [[metric.sentence_score(a, [b]).score for b in distinct] for a in distinct]
    order = np.argsort(-np.dot(utilities, counts), kind="stable")
    return [texts.index(distinct[i]) for i in order]
