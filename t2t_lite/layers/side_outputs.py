"""Auxiliary outputs of layers deep in a body: losses, expert loads, statistics and attention."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

import keras
import tensorflow as tf

from t2t_lite.layers.base import Layer


@dataclasses.dataclass
class SideOutputs:
    """The auxiliary outputs of one forward pass.

    Attributes:
        loss: Added to the mean loss per target.
        summed_loss: Added to the sum over targets, and so the same however a batch is split.
        loads: For each layer of experts, how many rows each expert got.
        statistics: By the `id` of a weight that is a moving average, its value in this pass.
        attention: The weights of each cross-attention, `[batch, heads, targets, inputs]`.
    """

    loss: tf.Tensor | float = 0.0
    summed_loss: tf.Tensor | float = 0.0
    loads: dict[Layer, tf.Tensor] = dataclasses.field(default_factory=dict)
    statistics: dict[int, tf.Tensor] = dataclasses.field(default_factory=dict)
    attention: list[tf.Tensor] = dataclasses.field(default_factory=list)


_collectors: contextvars.ContextVar[SideOutputs] = contextvars.ContextVar("collector")


@contextlib.contextmanager
def collect() -> Iterator[SideOutputs]:
    """Collects what is reported inside. An outer collector sees all of it but the losses."""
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
