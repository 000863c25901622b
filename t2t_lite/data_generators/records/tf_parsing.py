"""Parses records with TensorFlow, for a problem that has its own `example_reading_spec`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.errors import UserError

__all__: list[str] = []


def spec_parser(fields: dict[str, Any] | None, decoders: Any) -> Callable[[bytes], Example]:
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
