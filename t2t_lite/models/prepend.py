"""Prepend mode: the inputs become a prefix of the targets, as a decoder-only model needs.

inputs [5 6 1], targets [7 1]   ->   targets [5 6 1 0 7 1]
"""

import tensorflow as tf


def join(inputs: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the joined targets, their mask, and the positions of the old targets in them."""
    starts = tf.math.count_nonzero(inputs, 1, dtype=tf.int32)[:, None] + 1
    ends = starts + tf.math.count_nonzero(targets, 1, dtype=tf.int32)[:, None]
    width, length = tf.shape(inputs)[1] + 1, tf.shape(targets)[1]
    column = tf.range(width + length)
    sources = tf.where(column < starts, column, column - starts + width)
    side_by_side = tf.concat([inputs, tf.zeros_like(starts), targets], 1)
    ids = tf.gather(side_by_side, tf.minimum(sources, width + length - 1), batch_dims=1)
    return tf.where(column < ends, ids, 0), column < ends, starts + tf.range(length)


def prefixes(inputs: tf.Tensor) -> tf.Tensor:
    """Returns the prefix that decoding must force: each row's inputs and a 0, padded with -1."""
    lengths = tf.math.count_nonzero(inputs, 1, dtype=tf.int32)[:, None]
    padded = tf.pad(inputs, [[0, 0], [0, 1]])
    return tf.where(tf.range(tf.shape(padded)[1]) <= lengths, padded, -1)
