"""Data parallelism over threads: runs a compiled model on several batches at once.

A small model's operations are too short to share among cores. Giving each core a batch of its own
keeps them all busy, and TensorFlow releases the GIL while a graph runs.
"""

import concurrent.futures
import functools
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import tensorflow as tf

from t2t_lite import machine

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Replicas:
    """Threads that share one model. By default one for each core, and a single one on a GPU."""

    def __init__(self, count: int | None = None) -> None:
        self._gpus = ["GPU:0"] if tf.config.get_visible_devices("GPU") else []
        self.count = count or len(self._gpus) or machine.replicas()

    def describe(self, precision: str, devices: Sequence[str] = ()) -> str:
        named = [] if list(devices) == ["CPU:0"] else devices or self._gpus
        return machine.describe(precision, self.count, named)

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Applies `function` to the items in parallel, and returns the results in order."""
        if min(self.count, len(items)) <= 1:
            return [function(item) for item in items]
        futures = [_threads(self.count, os.getpid()).submit(function, item) for item in items]
        try:
            return [future.result() for future in futures]
        finally:  # After an error, nothing is left running.
            concurrent.futures.wait([future for future in futures if not future.cancel()])


@functools.cache
def _threads(count: int, process: int) -> concurrent.futures.Executor:
    """One pool for a process: oneDNN keeps hundreds of megabytes of kernels for each thread."""
    return concurrent.futures.ThreadPoolExecutor(count)
