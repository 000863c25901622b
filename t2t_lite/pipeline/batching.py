"""Length bucketing and padding of batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from t2t_lite.data_generators.records import reading
from t2t_lite.hparams import HParams

#: `inputs` and `targets`, each `[batch, length, ...]` and padded with 0. Ids are int32. Where a
#: step is an array, as of pixels, a boolean `inputs_mask` or `targets_mask` marks the real steps.
Batch = dict[str, np.ndarray]

_OVERFLOW_MULTIPLE = 16
_DEFAULT_MAX_LENGTH = 4096


def pad(
    examples: Sequence[Mapping[str, Any]], min_widths: Mapping[str, int] | None = None
) -> Batch:
    """Pads examples into a batch.

    `[{"targets": [5, 1]}, {"targets": [1]}]` becomes `{"targets": [[5, 1], [1, 0]]}`.
    A feature is as wide as its longest row, and no narrower than its entry in `min_widths`.
    """
    batch = {}
    for feature in examples[0]:
        rows = [example[feature] for example in examples]
        lengths = np.fromiter(map(len, rows), np.int64)
        width = lengths.max()
        if min_widths:  # An augmented example may have outgrown its bucket.
            excess = max(width - min_widths[feature], 0)
            width = min_widths[feature] + excess + -excess % _OVERFLOW_MULTIPLE
        steps, mask = np.concatenate(rows), np.arange(width) < lengths[:, None]
        dtype = steps.dtype if steps.ndim > 1 else np.int32
        batch[feature] = np.zeros((len(rows), width, *steps.shape[1:]), dtype)
        batch[feature][mask] = steps
        if steps.ndim > 1:
            batch[f"{feature}_mask"] = mask
    return batch


def max_length(hparams: HParams) -> int:
    """The length of the longest example that training takes."""
    if hparams.max_length:
        return hparams.max_length
    return _DEFAULT_MAX_LENGTH if hparams.use_fixed_batch_size else hparams.batch_size


def truncated_lengths(lengths: np.ndarray, hparams: HParams) -> np.ndarray:
    """`Examples.lengths` after `max_input_seq_length` and `max_target_seq_length`."""
    limits = [limit or np.iinfo(np.int32).max for limit in reading.length_limits(hparams).values()]
    return np.minimum(lengths, np.array(limits, np.int32))


def bucket_boundaries(limit: int, first: int, step: float) -> list[int]:
    """T2T's bucket boundaries: from `first`, each `step` times the last, while below `limit`."""
    boundaries = []
    while first < limit:
        boundaries.append(first)
        first = max(first + 1, int(first * step))
    return boundaries


def group_by_length(
    lengths: Sequence[int], max_tokens: int, max_rows: int, workers: int = 1
) -> list[list[int]]:
    """Groups example indices, longest first, into batches within both limits after padding.

    For load balancing, a batch also ends when the worker that would take it has its share of all
    tokens. So `workers` that each take the next batch finish together.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    fair, loads = sum(lengths) / workers, [0] * workers
    start, groups = 0, []
    while start < len(order):
        size = max(1, min(max_rows, max_tokens // max(1, lengths[order[start]])))
        group, worker = [], loads.index(min(loads))
        for index in order[start : start + size]:
            group.append(index)
            loads[worker] += lengths[index]
            if workers > 1 and fair and loads[worker] >= fair:
                break
        groups.append(group)
        start += len(group)
    return groups
