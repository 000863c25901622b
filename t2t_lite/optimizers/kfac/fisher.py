"""Estimates the Fisher matrix of a traced forward pass, block by block."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite.optimizers.kfac import registration
from t2t_lite.optimizers.kfac.blocks import DiagonalBlock, KroneckerBlock, Tensors
from t2t_lite.optimizers.kfac.manual import Registrations
from t2t_lite.optimizers.kfac.uses import Product

Block = DiagonalBlock | KroneckerBlock


def measure(
    logits: tf.Tensor,
    errors: tf.Tensor,
    weights: Mapping[str, tf.Variable],
    registrations: Registrations,
    largest_factor: int,
) -> tuple[list[Block], list[Tensors]]:
    """Returns the blocks and their sums. `errors` is the sampled loss's gradient at `logits`."""
    blocks, sums = [], []
    registered = registration.register(logits, weights, registrations)
    deltas = _gradients(logits, errors, registered)
    # No gradient comes to a tensor inside a `tf.custom_gradient`, but one does to its weights.
    hidden = [name for name, own in deltas.items() if any(delta is None for delta in own)]
    for name in hidden:
        for each in (name, *registration.biases_of(registered[name])):
            registered[each] = [registration.opaque_use(registration.UNRECOGNISED, weights[each])]
    if hidden:
        deltas = _gradients(logits, errors, registered)
    for name, found in registered.items():
        uses: Any = found
        block: Block = (
            KroneckerBlock(name, uses, largest_factor)
            if isinstance(uses[0], Product)
            else DiagonalBlock(name, uses, weights[name])
        )
        own = [tf.zeros(weights[name].shape) if d is None else d for d in deltas[name]]
        blocks.append(block)
        sums.append(block.measure(uses, [tf.cast(tf.convert_to_tensor(d), "float32") for d in own]))
    return blocks, sums


def sampled_errors(logits: tf.Tensor, key: tf.Tensor, are_numbers: bool) -> tf.Tensor:
    """The gradient of the loss at `logits`, for targets that are sampled from the model itself.

    The loss is cross-entropy; or for regression, the mean over the last axis of the squared error.
    """
    size = logits.shape[-1]
    if are_numbers:
        return tf.random.stateless_normal(tf.shape(logits), key) * (2 / size) ** 0.5
    probs = tf.nn.softmax(logits)
    drawn = tf.random.stateless_uniform(tf.shape(logits)[:-1], key)[..., None]
    below = tf.math.count_nonzero(tf.cumsum(probs, -1) <= drawn, -1)
    return probs - tf.one_hot(tf.minimum(below, size - 1), size)


def _gradients(logits: tf.Tensor, errors: tf.Tensor, registered: registration.Uses) -> dict:
    outputs = [use.output for uses in registered.values() for use in uses]
    found = iter(tf.gradients(logits, outputs, tf.stop_gradient(errors)))
    return {name: [next(found) for _ in uses] for name, uses in registered.items()}
