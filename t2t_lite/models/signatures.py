"""The `tf.function` input signature of a problem's batches, and a dummy batch that fits it."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.pipeline import batching, packing


def signature(
    problem: ProblemHParams, features: Iterable[str], is_packed: bool = False
) -> dict[str, tf.TensorSpec]:
    """Returns the tensor specs of a batch of these features."""
    specs = {}
    for name in features:
        feature = problem.feature(name)
        specs[name] = tf.TensorSpec([None, None, *feature.step_shape], feature.dtype)
        if feature.step_shape:
            specs[f"{name}_mask"] = tf.TensorSpec([None, None], tf.bool)
        if is_packed:
            specs |= {name + suffix: specs[name] for suffix in packing.SUFFIXES}
    return specs


def trial_batch(problem: ProblemHParams) -> dict[str, tf.Tensor]:
    """Returns two rows that differ only in their second target token, to test causality."""
    examples = []
    for row in range(2):
        features = {name: problem.feature(name) for name in problem.modality}
        example = {
            name: np.ones([min(feature.length or 3, 3), *feature.step_shape], feature.dtype)
            for name, feature in features.items()
        }
        if problem.is_autoregressive:
            example["targets"] += not features["targets"].has_eos  # No pixel has the id of EOS.
            example["targets"][1:2] += row
        examples.append(example)
    return {name: tf.constant(rows) for name, rows in batching.pad(examples).items()}
