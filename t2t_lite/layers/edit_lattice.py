"""The forward algorithm of an edit transducer, which sums over all monotonic alignments.

A read head moves over the input from left to right. In each cell of the lattice, that is for each
position of the head and each number of targets written, the model chooses an edit:

    delete           the head moves on
    copy             writes the symbol under the head, which moves on
    insert y         writes y
    substitute y     writes y, and the head moves on

The input ends in EOS, so the output ends when that is copied. All values are float32 logarithms of
probabilities, whose last axis is the position of the head.
"""

from typing import NamedTuple

import tensorflow as tf

from t2t_lite.layers.recurrent import scan

IMPOSSIBLE = -1e4  # Unlike -inf, it leaves gradients finite.


class Edits(NamedTuple):
    """The log-probabilities of deleting, and of the two ways to write one given target."""

    delete: tf.Tensor
    write_and_stay: tf.Tensor
    write_and_move: tf.Tensor


def start(like: tf.Tensor) -> tf.Tensor:
    """The forward variable before the first target, in the shape of `like`: the head is at 0."""
    return tf.zeros_like(like) + tf.one_hot(0, tf.shape(like)[-1], 0.0, IMPOSSIBLE)


def after_deletions(forward: tf.Tensor, delete: tf.Tensor) -> tf.Tensor:
    """Adds the paths that reach each position by deleting from an earlier one."""
    deleted = tf.cumsum(delete, axis=-1, exclusive=True)
    return deleted + tf.math.cumulative_logsumexp(forward - deleted, axis=-1)


def after_writing(reached: tf.Tensor, stay: tf.Tensor, move: tf.Tensor) -> tf.Tensor:
    """The forward variable once a target is written. What moves past the last position is lost."""
    is_first = tf.range(tf.shape(reached)[-1]) == 0
    moved = tf.where(is_first, IMPOSSIBLE, tf.roll(reached + move, 1, axis=-1))
    return _log_add(reached + stay, moved)


def reach(edits: Edits) -> tf.Tensor:
    """For each cell `[members, batch, targets, positions]`, the sum over all paths to it."""

    def step(row: Edits, forward: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        reached = after_deletions(forward, row.delete)
        return reached, after_writing(reached, row.write_and_stay, row.write_and_move)

    by_target = Edits(*(tf.transpose(x, [0, 2, 1, 3]) for x in edits))
    reached, _ = scan(step, by_target, start(edits.delete[:, :, 0]))
    return tf.transpose(reached, [0, 2, 1, 3])


def log_likelihood(reached: tf.Tensor, edits: Edits, lengths: tf.Tensor) -> tf.Tensor:
    """`[members, batch]`: the sum over all paths that write each example's `lengths` targets."""
    is_last = tf.one_hot(lengths - 1, tf.shape(reached)[2])[:, :, None]
    reached, stay, move = (tf.reduce_sum(x * is_last, 2) for x in (reached, *edits[1:]))
    return tf.reduce_logsumexp(reached + _log_add(stay, move), -1)


def _log_add(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    larger = tf.stop_gradient(tf.maximum(a, b))
    return larger + tf.math.log(tf.exp(a - larger) + tf.exp(b - larger))
