"""Ids that a search may not write next."""

import dataclasses

import tensorflow as tf

from t2t_lite.special_tokens import EOS_ID, PAD_ID

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Constraints:
    """Banned ids lose their probability, and the others keep theirs.

    Attributes:
        min_length: An output has at least this many ids, EOS included.
        no_repeat_ngram_size: No run of this many ids comes twice. 0 allows any.
        bans_padding: Whether id 0 is never written.
    """

    min_length: int = 0
    no_repeat_ngram_size: int = 0
    bans_padding: bool = False

    def __call__(self, log_probs: tf.Tensor, written: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """`log_probs` `[B, K, V]` for id number `lengths` `[B]`, after `written` `[B, K, T]`."""
        if self.bans_padding:
            log_probs = _banned(
                log_probs, _in_rows(tf.ones_like(lengths, tf.bool), written, PAD_ID)
            )
        if self.min_length > 1:
            log_probs = _banned(log_probs, _in_rows(lengths < self.min_length, written, EOS_ID))
        if self.no_repeat_ngram_size:
            log_probs = _banned(log_probs, _repeats(written, lengths, self.no_repeat_ngram_size))
        return log_probs


def _banned(log_probs: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    never = tf.fill(tf.shape(places)[:1], float("-inf"))
    return tf.tensor_scatter_nd_update(log_probs, places, never)


def _in_rows(rows: tf.Tensor, written: tf.Tensor, banned: int) -> tf.Tensor:
    """`[count, 3]`: the row, beam and id of `banned`, in every beam of the chosen `rows` `[B]`."""
    beams = tf.where(tf.broadcast_to(rows[:, None], tf.shape(written)[:2]))
    return tf.pad(tf.cast(beams, tf.int32), [[0, 0], [0, 1]], constant_values=banned)


def _repeats(written: tf.Tensor, lengths: tf.Tensor, n: int) -> tf.Tensor:
    """`[count, 3]`: the row, beam and id of each way to end an n-gram that is there already."""
    column, next_column = tf.range(tf.shape(written)[2]), (lengths - 1)[:, None, None]
    matches = (column >= n - 1) & (column < next_column) & tf.ones_like(written, tf.bool)
    for back in range(1, n):
        latest = tf.reduce_sum(tf.where(column == next_column - back, written, 0), 2, keepdims=True)
        matches &= tf.roll(written, back, axis=2) == latest
    places = tf.cast(tf.where(matches), tf.int32)
    return tf.concat([places[:, :2], tf.gather_nd(written, places)[:, None]], 1)
