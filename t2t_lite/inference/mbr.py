"""Minimum Bayes risk (MBR) decoding, with chrF as the utility."""

from collections.abc import Sequence

import numpy as np

_MAX_ORDER, _BETA = 6, 2  # sacreBLEU's defaults.


def mbr_rank(texts: Sequence[str]) -> list[int]:
    """The indices of the distinct texts, by descending mean chrF against all of them."""
    distinct = list(dict.fromkeys(texts))
    counts = [texts.count(text) for text in distinct]
    order = np.argsort(-np.dot(pairwise_chrf(distinct), counts), kind="stable")
    return [texts.index(distinct[i]) for i in order]


def pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """`[hypothesis, reference]`: sacreBLEU's sentence chrF, for all pairs in a few products."""
    texts = ["".join(text.split()) for text in texts]
    precisions, orders = np.zeros([2, len(texts), len(texts)])
    for order in range(1, _MAX_ORDER + 1):
        has = _ngram_occurrences(texts, order)
        totals = has.sum(axis=1, keepdims=True)
        precisions += (has @ has.T) / np.maximum(totals, 1)
        orders += totals * totals.T > 0  # An order counts only if both texts are long enough.
    precision = precisions / np.maximum(orders, 1)
    recall, weight = precision.T, _BETA**2
    return 100 * (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-16)


def _ngram_occurrences(texts: Sequence[str], order: int) -> np.ndarray:
    """A 0/1 matrix with a row for each text, and a column for each k-th occurrence of an n-gram.

    So the dot product of two rows is their clipped count of common n-grams.
    """
    columns: dict[tuple[str, int], int] = {}
    rows: list[list[int]] = []
    for text in texts:
        seen: dict[str, int] = {}
        rows.append(row := [])
        for start in range(len(text) - order + 1):
            ngram = text[start : start + order]
            seen[ngram] = count = seen.get(ngram, 0) + 1
            row.append(columns.setdefault((ngram, count), len(columns)))
    matrix = np.zeros([len(texts), len(columns)], np.float32)
    for number, row in enumerate(rows):
        matrix[number, row] = 1
    return matrix
