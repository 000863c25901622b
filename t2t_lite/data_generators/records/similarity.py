"""How the two sides of a sample of pairs relate: how much is copied, and whether order is kept."""

import collections
from collections.abc import Sequence

import numpy as np

from t2t_lite.data_generators import protected_spans

_NGRAM = 3
_EM_ITERATIONS = 8
_MIN_CORRELATED_PAIRS = 20
_MAX_ALIGNED_LENGTH = 48


def overlap(inputs: Sequence[str], targets: Sequence[str]) -> float:
    """The share of the targets' character trigrams that their inputs have too, ignoring case."""
    found = total = 0
    for given, wanted in zip(inputs, targets, strict=True):
        source, target = given[:1000].casefold(), wanted[:1000].casefold()
        starts = range(max(len(target) - _NGRAM + 1, 1))
        found += sum(target[i : i + _NGRAM] in source for i in starts)
        total += len(starts)
    return found / max(total, 1)


def untranslated_share(inputs: Sequence[str], targets: Sequence[str]) -> float:
    """The share of the targets that repeat an input of several words. One may be a name."""
    copies = (x for x, y in zip(inputs, targets, strict=True) if x == y)
    return sum(sum(map(str.isalpha, x.split())) > 1 for x in copies) / len(inputs)


def count_spans(inputs: Sequence[str], targets: Sequence[str]) -> tuple[int, int]:
    """How many protected spans the pairs have, and how many of those are on both sides."""
    total = kept = 0
    for pair in zip(inputs, targets, strict=True):
        given, wanted = (
            collections.Counter(text[x.start : x.end] for x in protected_spans.find(text))
            for text in pair
        )
        total, kept = total + (given | wanted).total(), kept + (given & wanted).total()
    return total, kept


def length_correlation(inputs: Sequence[str], targets: Sequence[str]) -> float:
    """Pearson's, of the lengths' logarithms. It is high in translation, and low in dialogue."""
    lengths = np.log1p([list(map(len, inputs)), list(map(len, targets))])
    is_known = len(inputs) >= _MIN_CORRELATED_PAIRS and np.ptp(lengths, axis=1).all()
    return float(np.corrcoef(lengths)[0, 1]) if is_known else 0.0


def monotonicity(inputs: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> float:
    """How often two target ids are in the order of the input ids that they are aligned to.

    The alignments are IBM Model 1's, which knows nothing of order. So the result is near 1 for a
    copy, 0.5 for unrelated sides, and near 0 for a reversal.
    """
    x, y = _padded_ranks(inputs), _padded_ranks(targets)
    cells = y[:, :, None] * (x.max() + 1) + x[:, None, :]  # `[pair, target, input]`
    is_real = (y[:, :, None] > 0) & (x[:, None, :] > 0)
    table = np.ones([y.max() + 1, x.max() + 1])
    for _ in range(_EM_ITERATIONS):
        links = table.ravel()[cells] * is_real
        links /= links.sum(axis=2, keepdims=True) + 1e-30
        counts = np.bincount(cells.ravel(), links.ravel(), table.size).reshape(table.shape)
        table = counts / (counts.sum(axis=0) + 1e-30)
    earlier = links.cumsum(axis=1) - links  # The links of all earlier targets.
    to_the_left = earlier.cumsum(axis=2) - earlier
    to_the_right = earlier.sum(axis=2, keepdims=True) - to_the_left - earlier
    kept, crossed = (links * to_the_left).sum(), (links * to_the_right).sum()
    return float(kept / (kept + crossed)) if kept + crossed > 1e-9 else 0.5


def _padded_ranks(rows: Sequence[Sequence[int]]) -> np.ndarray:
    """The rows as a matrix of ids from 1 without gaps, and with 0 for padding."""
    width = min(max(map(len, rows)), _MAX_ALIGNED_LENGTH)
    padded = np.array([[*row[:width], *[-1] * (width + 1 - len(row[:width]))] for row in rows])
    return np.unique(padded, return_inverse=True)[1].reshape(padded.shape)
