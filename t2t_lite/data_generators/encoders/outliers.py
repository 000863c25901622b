"""Finds texts that are so much longer than the rest that they would dominate a vocabulary."""

import collections
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_NEVER_AN_OUTLIER = 4096  # No text up to this length is one.
_TIMES_THE_90TH_PERCENTILE = 50
_HARMLESS_SHARE = 0.01

_log = logging.getLogger(__name__)


def length_limit(length_counts: Mapping[int, int]) -> int:
    """The length above which a text is an outlier, given how many texts have each length.

    Long texts that together are a negligible share of the corpus do not count as outliers.
    """
    if not length_counts:
        return sys.maxsize
    lengths, counts = np.array(sorted(length_counts.items())).T
    percentile = lengths[np.searchsorted(counts.cumsum(), int(0.9 * counts.sum()))]
    limit = int(max(_NEVER_AN_OUTLIER, _TIMES_THE_90TH_PERCENTILE * percentile))
    sizes = lengths * counts
    return limit if sizes[lengths > limit].sum() > _HARMLESS_SHARE * sizes.sum() else sys.maxsize


class _OutliersFoundError(Exception):
    pass


def learn_without_outliers(
    learn: Callable[[Iterator[str]], Any], read_texts: Callable[[], Iterable[str]]
) -> Any:
    """Calls `learn` on the texts. The corpus is read a second time only if it has outliers."""
    length_counts: collections.Counter[int] = collections.Counter()

    def measured_texts() -> Iterator[str]:
        for text in read_texts():
            length_counts[len(text)] += 1
            yield text
        if length_limit(length_counts) < sys.maxsize:
            raise _OutliersFoundError  # A learner reads all its text before the costly part.

    try:
        return learn(measured_texts())
    except _OutliersFoundError:
        limit = length_limit(length_counts)
    count = sum(n for length, n in length_counts.items() if length > limit)
    _log.info("The vocabulary ignores outliers: %d of over %s characters.", count, f"{limit:,}")
    return learn(text for text in read_texts() if len(text) <= limit)
