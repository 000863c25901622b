"""A problem's records as TensorFlow's own tools see them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.problem import Problem, split_name
from t2t_lite.data_generators.records import reading, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []


def dataset(problem: Problem, mode: str, data_dir: StrPath, hparams: HParams) -> tf.data.Dataset:
    data = StoredData(data_dir, problem)
    problem, split, shards = data.problem, split_name(mode), data.shards(mode)
    encoders = data.problem_hparams(hparams).vocabulary if problem._reads_arrays else {}
    read = reading.example_reader(problem, mode, hparams, encoders)
    arrays = reading.array_encoders(encoders)
    limits = reading.length_limits(hparams)

    def examples() -> Iterator[Example]:
        for shard in shards:
            for _, content in tfrecord.scan(shard):
                yield reading.truncate(reading.fitted(read(content), arrays), limits)

    first = next(examples(), None)
    if first is None:
        raise UserError(f"{data_dir} has no {split} data of {problem.name}. Run t2t-datagen.")
    signature = {
        name: tf.TensorSpec([None] * values.ndim, tf.as_dtype(values.dtype))
        for name, values in first.items()
    }
    return tf.data.Dataset.from_generator(examples, output_signature=signature)


def parser(fields: dict[str, Any] | None, decoders: Any) -> Callable[[bytes], Example]:
    """Parses records by a problem's `example_reading_spec`."""
    if decoders:
        raise UserError(
            "The decoders of example_reading_spec needed tf.contrib. Return None for them, and "
            "decode in preprocess_example."
        )
    if fields is None:
        return tfrecord.parse

    def parse(content: bytes) -> Example:
        parsed = tf.io.parse_single_example(content, fields)
        return {
            name: np.atleast_1d(value.values if isinstance(value, tf.SparseTensor) else value)
            for name, value in parsed.items()
        }

    return parse
