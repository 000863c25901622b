"""A two-stage top-k over all beams and the whole vocabulary."""

import math

import tensorflow as tf


def best_extensions(
    so_far: tf.Tensor, log_probs: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The `count` highest sums of `so_far` `[B, K]` and `log_probs` `[B, K, V]` in each row.

    They lie in the `count` blocks of ids that have the highest maxima, and a maximum costs a tenth
    of a sort. Ties go to the lower beam and then the lower id, as in one `top_k` of everything.

    Returns:
        The sums, their beams and their ids, each `[B, count]`, best first.
    """
    batch, size = tf.shape(log_probs)[0], log_probs.shape[2]
    block = max(2 ** round(math.log2(size) / 2 - 0.25), count) if size else 0
    if not size or size < count * block:
        size = tf.shape(log_probs)[2]
        sums, indices = tf.math.top_k(
            tf.reshape(so_far[:, :, None] + log_probs, [batch, -1]), count
        )
        return sums, indices // size, indices % size

    per_beam = math.ceil(size / block)
    padding = [[0, 0], [0, 0], [0, -size % block]]
    blocks = tf.reshape(tf.pad(log_probs, padding, constant_values=-math.inf), [batch, -1, block])
    offsets = tf.repeat(so_far, per_beam, axis=1)
    chosen = tf.sort(tf.math.top_k(tf.reduce_max(blocks, 2) + offsets, count).indices)
    candidates = gather_rows(offsets, chosen)[:, :, None] + gather_rows(blocks, chosen)
    sums, indices = tf.math.top_k(tf.reshape(candidates, [batch, count * block]), count)
    blocks_of = gather_rows(chosen, indices // block)
    return sums, blocks_of // per_beam, blocks_of % per_beam * block + indices % block


def gather_rows(by_row: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Gathers `indices` `[B, M]` from each row of `[B, N, ...]`."""
    return tf.gather(by_row, indices, batch_dims=1)
