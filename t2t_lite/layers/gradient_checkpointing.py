"""Gradient checkpointing: saves memory by recomputing activations in the backward pass."""

import contextvars
from collections.abc import Callable

import tensorflow as tf

from t2t_lite.layers import side_outputs


def checkpoint(function: Callable[..., tf.Tensor], *arguments: tf.Tensor) -> tf.Tensor:
    """Calls `function(*arguments)`, and keeps only the arguments for the backward pass.

    Any other tensor that it uses gets no gradient, variables aside. The second run sees the
    context that the first began with, and so draws the same dropout masks.
    """
    before, has_run = contextvars.copy_context(), False

    def with_losses(*tensors: tf.Tensor) -> list[tf.Tensor]:
        with side_outputs.collect() as side:
            if has_run:
                side.loads = {}  # They have been counted.
            output = function(*tensors)
        return [output, tf.convert_to_tensor(side.loss), tf.convert_to_tensor(side.summed_loss)]

    def run(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return before.copy().run(with_losses, *tensors) if has_run else with_losses(*tensors)

    output, *losses = tf.recompute_grad(run)(*arguments)
    has_run = True
    side_outputs.report_losses(*losses)
    return output
