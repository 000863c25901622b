"""What a layer deep in a body has to say beside its output: losses, counts and statistics."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

import keras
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
        statistics: By the `id` of a weight that is a moving average, its value in this pass.
        attention: For each layer that attends to the inputs, `[batch, heads, targets, inputs]`.
    """

    loss: tf.Tensor | float = 0.0
    summed_loss: tf.Tensor | float = 0.0
    loads: dict[Layer, tf.Tensor] = dataclasses.field(default_factory=dict)
    statistics: dict[int, tf.Tensor] = dataclasses.field(default_factory=dict)
    attention: list[tf.Tensor] = dataclasses.field(default_factory=list)


_collectors: contextvars.ContextVar[SideOutputs] = contextvars.ContextVar("collector")


@contextlib.contextmanager
def collected() -> Iterator[SideOutputs]:
    """Takes what is reported inside. Losses are the taker's to pass on. The rest passes anyway."""
    outer = _collectors.get(None)
    token = _collectors.set(dataclasses.replace(outer or SideOutputs(), loss=0.0, summed_loss=0.0))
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


def report_attention(weights: tf.Tensor) -> None:
    if collector := _collectors.get(None):
        collector.attention.append(weights)


def report_statistic(weight: keras.Variable, value: tf.Tensor) -> None:
    if collector := _collectors.get(None):
        collector.statistics[id(weight)] = tf.stop_gradient(value)
