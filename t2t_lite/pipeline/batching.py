"""Groups examples of like length, and pads them into arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from t2t_lite.data_generators.records import reading
from t2t_lite.hparams import HParams

__all__: list[str] = []

#: `inputs` and `targets`, each `[batch, length, ...]` and padded with 0. Ids are int32. Where a
#: step is an array, as of pixels, a boolean `inputs_mask` or `targets_mask` tells the padding.
Batch = dict[str, np.ndarray]

_WIDTH_BEYOND_THE_BUCKET = 16
_USUAL_LONGEST = 4096


def pad(examples: Sequence[Mapping[str, Any]], least: Mapping[str, int] | None = None) -> Batch:
    """`[{"targets": [5, 1]}, {"targets": [1]}]` becomes `{"targets": [[5, 1], [1, 0]]}`.

    A feature is as wide as its longest row, or as `least` says.
    """
    batch = {}
    for feature in examples[0]:
        rows = [example[feature] for example in examples]
        lengths = np.fromiter(map(len, rows), np.int64)
        width = lengths.max()
        if least:  # An augmented example may have outgrown its bucket.
            excess = max(width - least[feature], 0)
            width = least[feature] + excess + -excess % _WIDTH_BEYOND_THE_BUCKET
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
    return _USUAL_LONGEST if hparams.use_fixed_batch_size else hparams.batch_size


def truncated_lengths(lengths: np.ndarray, hparams: HParams) -> np.ndarray:
    """`Examples.lengths` after `max_input_seq_length` and `max_target_seq_length`."""
    limits = [limit or np.iinfo(np.int32).max for limit in reading.length_limits(hparams).values()]
    return np.minimum(lengths, np.array(limits, np.int32))


def bucket_boundaries(limit: int, first: int, step: float) -> list[int]:
    """T2T's boundaries: from `first`, each `step` times the last, while below `limit`."""
    boundaries = []
    while first < limit:
        boundaries.append(first)
        first = max(first + 1, int(first * step))
    return boundaries


def by_length(
    lengths: Sequence[int], most_tokens: int, most_rows: int, workers: int = 1
) -> list[list[int]]:
    """The places of the examples, longest first, in groups within both limits after padding.

    `workers` who each take the next group finish together, because a group also ends when its
    worker has had a fair share of all tokens.
    """
    order = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    fair, loads = sum(lengths) / workers, [0] * workers
    start, groups = 0, []
    while start < len(order):
        size = max(1, min(most_rows, most_tokens // max(1, lengths[order[start]])))
        group, worker = [], loads.index(min(loads))
        for place in order[start : start + size]:
            group.append(place)
            loads[worker] += lengths[place]
            if workers > 1 and fair and loads[worker] >= fair:
                break
        groups.append(group)
        start += len(group)
    return groups
