"""Splits a batch into the micro-batches that the replicas compute."""

import itertools

import numpy as np

from t2t_lite.pipeline.batching import Batch

# oneDNN compiles a kernel for each new shape, so rows and lengths come in few sizes.
_CUTS_PER_PART = 16
_LENGTH_MULTIPLE = 2


def interleaved(batch: Batch, count: int) -> list[Batch]:
    """Up to `count` micro-batches of the batch's own width, none of them empty."""
    count = min(count, len(batch["targets"]))
    return [{name: rows[part::count] for name, rows in batch.items()} for part in range(count)]


def by_length(batch: Batch, count: int) -> list[Batch]:
    """Like `interleaved`, for token ids: the short rows go together, and need less padding.

    A batch that mixes lengths trains better, and this keeps it from costing more. The parts take
    about equally long, given that a token costs twice as much as a position of padding.
    """
    size = len(batch["targets"])
    if count == 1 or size < 4 * count:
        return interleaved(batch, count)
    lengths = {name: _lengths(ids) for name, ids in batch.items()}
    order = np.argsort(np.max([*lengths.values()], 0), kind="stable")
    tokens = np.sum([*lengths.values()], 0)[order]

    def widths(start: int, end: int) -> dict[str, int]:
        longest = {name: int(own[order[start:end]].max()) for name, own in lengths.items()}
        return {name: width + -width % _LENGTH_MULTIPLE for name, width in longest.items()}

    edges = _equal_shares(tokens, count)
    padded = [sum(widths(start, end).values()) for start, end in itertools.pairwise(edges)]
    edges = _equal_shares(tokens + np.repeat(padded, np.diff(edges)), count)
    return [
        {name: batch[name][order[start:end], :width] for name, width in widths(start, end).items()}
        for start, end in itertools.pairwise(edges)
    ]


def _lengths(ids: np.ndarray) -> np.ndarray:
    """Up to each row's last token. Augmentation may have put padding before it."""
    return ids.shape[1] - np.argmax(ids[:, ::-1] > 0, 1)


def _equal_shares(costs: np.ndarray, count: int) -> np.ndarray:
    """The edges of up to `count` runs of rows whose costs are about equal."""
    step = max(len(costs) // (count * _CUTS_PER_PART), 1)
    cuts = np.searchsorted(costs.cumsum() - costs / 2, np.arange(1, count) * costs.sum() / count)
    return np.unique(
        [0, *np.minimum(np.round(cuts / step).astype(int) * step, len(costs)), len(costs)]
    )
