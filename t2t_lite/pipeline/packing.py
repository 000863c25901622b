"""Sequence packing: several examples in one row, with segment ids and positions.

targets                [5 6 1 7 1 0]
targets_segmentation   [1 1 1 2 2 0]
targets_position       [0 1 2 0 1 0]
"""

from collections.abc import Sequence

import numpy as np

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.batching import Batch

SUFFIXES = ("_segmentation", "_position")


def is_enabled(problem: ProblemHParams, hparams: HParams) -> bool:
    """Whether the hparams or the problem turn packing on."""
    return bool(hparams.pack_dataset or problem.packed_length)


def row_length(problem: ProblemHParams, hparams: HParams, longest: np.ndarray) -> int:
    """The length of a packed row, given each example's longer side; or 0 without packing."""
    if not is_enabled(problem, hparams):
        return 0
    if not all(problem.feature(name).has_eos for name in problem.modality):
        raise UserError("Only text can be packed. Drop pack_dataset and packed_length.")
    return problem.packed_length or int(longest.max())


def pack(examples: Sequence[Example], length: int) -> Batch:
    """Packs by first-fit decreasing. The rows widen if an example is longer than `length`."""
    features = list(examples[0])
    sizes = np.array([[len(example[f]) for f in features] for example in examples])
    length = max(length, sizes.max())
    used, counts = np.zeros_like(sizes), np.zeros(len(examples), int)
    names = [feature + suffix for feature in features for suffix in ("", *SUFFIXES)]
    batch = {name: np.zeros([len(examples), length], np.int32) for name in names}
    for number in np.argsort(-sizes.max(axis=1), kind="stable"):
        row = (used + sizes[number] <= length).all(axis=1).argmax()
        counts[row] += 1
        for feature, start, size in zip(features, used[row], sizes[number], strict=True):
            span = row, slice(start, start + size)
            batch[feature][span] = examples[number][feature]
            batch[f"{feature}_segmentation"][span] = counts[row]
            batch[f"{feature}_position"][span] = np.arange(size)
        used[row] += sizes[number]
    return {name: rows[counts > 0] for name, rows in batch.items()}
