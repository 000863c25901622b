"""What a layer deep in a body has to say beside its output: losses, and counts for the metrics."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

import tensorflow as tf

from t2t_lite.layers.base import Layer

__all__: list[str] = []


@dataclasses.dataclass
class SideOutputs:
    """Those of one pass.

    Attributes:
        loss: Added to the mean loss per target.
        summed_loss: Added to the sum over targets, and so the same however a batch is split.
        loads: For each layer of experts, how many rows each expert got.
    """

    loss: tf.Tensor | float = 0.0
    summed_loss: tf.Tensor | float = 0.0
    loads: dict[Layer, tf.Tensor] = dataclasses.field(default_factory=dict)


_collectors: contextvars.ContextVar[SideOutputs] = contextvars.ContextVar("collector")


@contextlib.contextmanager
def collected() -> Iterator[SideOutputs]:
    """Takes what is reported inside. Losses are the taker's to pass on. Loads pass anyway."""
    outer = _collectors.get(None)
    token = _collectors.set(SideOutputs(loads=outer.loads if outer else {}))
    try:
        yield _collectors.get()
    finally:
        _collectors.reset(token)


def report_losses(loss: tf.Tensor, summed_loss: tf.Tensor) -> None:
    if collector := _collectors.get(None):
        collector.loss += loss
        collector.summed_loss += summed_loss


def report_load(layer: Layer, counts: tf.Tensor) -> None:
    if collector := _collectors.get(None):
        collector.loads[layer] = collector.loads.get(layer, 0.0) + counts
