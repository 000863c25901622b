"""Trades time for memory: a function is run a second time for its gradient."""

import contextvars
from collections.abc import Callable

import tensorflow as tf

__all__: list[str] = []


def recomputed(function: Callable[..., tf.Tensor], *arguments: tf.Tensor) -> tf.Tensor:
    """`function(*arguments)`, of which nothing but the arguments is kept for the backward pass.

    Any other tensor that it uses gets no gradient, variables aside. The second run sees the
    context that the first began with, and so draws the same dropout masks.
    """
    before, has_run = contextvars.copy_context(), False

    def run(*tensors: tf.Tensor) -> tf.Tensor:
        nonlocal has_run
        if has_run:
            return before.copy().run(function, *tensors)
        has_run = True
        return function(*tensors)

    return tf.recompute_grad(run)(*arguments)
