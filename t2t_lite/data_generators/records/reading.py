"""Turns a stored record into the example that a problem means by it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from t2t_lite.data_generators.encoders.array_encoder import ArrayEncoder
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.hparams import HParams

if TYPE_CHECKING:
    from t2t_lite.data_generators.problem import Problem

__all__: list[str] = []


def example_reader(
    problem: "Problem", mode: str, hparams: HParams, encoders: Mapping[str, Any]
) -> Callable[[bytes], Example]:
    """A function that parses a record, applies `_rev` and `_copy`, decodes and preprocesses it."""
    arrays = array_encoders(encoders)
    parse: Callable[[bytes], Example] = tfrecord.parse
    if problem._overrides("example_reading_spec"):
        from t2t_lite.data_generators.records import tf_dataset

        parse = tf_dataset.parser(*problem.example_reading_spec())

    def read(content: bytes) -> Example:
        example = problem._redirect(tfrecord.with_our_names(parse(content)))
        example |= {f: e._from_record(example[f]) for f, e in arrays.items() if f in example}
        example = problem.preprocess_example(example, mode, hparams)
        return {name: np.asarray(values) for name, values in example.items()}

    return read


def array_encoders(encoders: Mapping[str, Any]) -> dict[str, ArrayEncoder]:
    return {feature: e for feature, e in encoders.items() if isinstance(e, ArrayEncoder)}


def fitted(example: Example, encoders: Mapping[str, ArrayEncoder]) -> Example:
    return example | {f: e._fitted(example[f]) for f, e in encoders.items() if f in example}


def length_limits(hparams: HParams) -> dict[str, int | None]:
    """The length to which each feature is cut, if any."""
    return {
        "inputs": hparams.get("max_input_seq_length") or None,
        "targets": hparams.get("max_target_seq_length") or None,
    }


def truncate(example: Example, limits: dict[str, int | None]) -> Example:
    return {name: values[: limits.get(name)] for name, values in example.items()}
