"""Turns a stored record into the example that a problem means by it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from t2t_lite.data_generators import records
from t2t_lite.data_generators.records import Example
from t2t_lite.hparams import HParams

if TYPE_CHECKING:
    from t2t_lite.data_generators.problem import Problem

__all__: list[str] = []


def example_reader(problem: "Problem", mode: str, hparams: HParams) -> Callable[[bytes], Example]:
    """A function that parses a record, applies `_rev` and `_copy`, and preprocesses it."""
    parse: Callable[[bytes], Example] = records.parse
    if problem.overrides("example_reading_spec"):
        from t2t_lite.data_generators import tf_dataset

        parse = tf_dataset.parser(*problem.example_reading_spec())

    def read(content: bytes) -> Example:
        example = problem.preprocess_example(problem.redirect(parse(content)), mode, hparams)
        return {name: np.asarray(values) for name, values in example.items()}

    return read


def length_limits(hparams: HParams) -> dict[str, int | None]:
    """The length to which each feature is cut, if any."""
    return {
        "inputs": hparams.get("max_input_seq_length") or None,
        "targets": hparams.get("max_target_seq_length") or None,
    }


def truncate(example: Example, limits: dict[str, int | None]) -> Example:
    return {name: values[: limits.get(name)] for name, values in example.items()}
