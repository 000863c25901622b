"""Unpadding: a batch of sequences as one matrix, with a row per real token.

Outside attention every token is treated alike, so the layers work on `[rows, depth]` and spend
nothing on padding. These classes remember where each row came from:

    [[a b c]      pack       [a b c d e]
     [d e .]]    ------>
"""

from collections.abc import Callable
from typing import Protocol

import tensorflow as tf

from t2t_lite.layers import switches


def row_multiple(dtype: tf.DType) -> int:
    """Returns the multiple to which the rows of a matrix product should be padded.

    oneDNN makes a kernel for each new shape, which takes time and stays in memory.
    """
    return 32 if dtype == tf.bfloat16 else 16


class Rows(Protocol):
    """Converts between rows and the padded layout that attention needs."""

    #: Boolean `[rows]`, false for padding; or None if there is none among them.
    is_real: tf.Tensor | None

    def split_heads(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        """`[rows, heads * width]` to `[batch, heads, length, width]`."""

    def join_heads(self, x: tf.Tensor) -> tf.Tensor:
        """`[batch, heads, length, width]` to `[rows, heads * width]`."""


class DenseRows:
    """Sequences of one `length`, with no padding."""

    is_real: tf.Tensor | None = None

    def __init__(self, length: int) -> None:
        self._length = length

    def split_heads(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        x = tf.reshape(x, [-1, self._length, heads, x.shape[-1] // heads])
        return tf.transpose(x, [0, 2, 1, 3])

    def join_heads(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, x.shape[1] * x.shape[3]])


class PackedRows:
    """The unpadded layout: a row for each position at which `mask` `[batch, length]` is true.

    Where there is enough padding, some of it is kept, to round the rows up to a `multiple`.
    With fixed shapes all of it is.
    """

    def __init__(self, mask: tf.Tensor, multiple: int = 1) -> None:
        self._length = tf.shape(mask)[1]
        flat = real = tf.reshape(mask, [-1])
        if switches.fixed_shapes:
            flat = tf.ones(tf.shape(flat), tf.bool)
        elif multiple > 1:
            missing = -tf.math.count_nonzero(flat, dtype=tf.int32) % multiple
            flat |= tf.cumsum(tf.cast(~flat, tf.int32)) <= missing
        indices = tf.range(tf.size(flat)) if switches.fixed_shapes else tf.where(flat)[:, 0]
        self._index_of_row = tf.cast(indices, tf.int32)
        self.is_real = None if flat is real else tf.gather(real, self._index_of_row)
        # Padding points one past the last row, where `_spread_rows` puts zeros.
        rank = tf.cumsum(tf.cast(flat, tf.int32), exclusive=True)
        self._row_at = tf.reshape(tf.where(flat, rank, tf.size(self._index_of_row)), tf.shape(mask))
        self._by_heads: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    def pack(self, x: tf.Tensor) -> tf.Tensor:
        """`[batch, length, depth]` to `[rows, depth]`."""
        return _pack(x, self._index_of_row, self._row_at)

    def unpack(self, x: tf.Tensor) -> tf.Tensor:
        """`[rows, depth]` to `[batch, length, depth]`, with zeros for padding."""
        return _unpack(x, self._index_of_row, self._row_at)

    def split_heads(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        return _unpack(tf.reshape(x, [-1, x.shape[-1] // heads]), *self._head_indices(heads))

    def join_heads(self, x: tf.Tensor) -> tf.Tensor:
        heads, width = x.shape[1], x.shape[3]
        return tf.reshape(_pack(x, *self._head_indices(heads)), [-1, heads * width])

    def _head_indices(self, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The two index arrays for rows split into heads: one gather both pads and transposes."""
        if heads not in self._by_heads:
            head, length = tf.range(heads), self._length
            sequence, position = self._index_of_row // length, self._index_of_row % length
            indices = (sequence[:, None] * heads + head) * length + position[:, None]
            rows = tf.minimum(self._row_at[:, None, :] * heads + head[:, None], tf.size(indices))
            self._by_heads[heads] = tf.reshape(indices, [-1]), rows
        return self._by_heads[heads]


def _take_rows(padded: tf.Tensor, index_of_row: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.reshape(padded, [-1, padded.shape[-1]]), index_of_row)


def _spread_rows(rows: tf.Tensor, row_at: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.concat([rows, tf.zeros([1, rows.shape[-1]], rows.dtype)], 0), row_at)


# Each of the two is the other's gradient. The automatic gradient of a gather is a slow scatter.


def _pack(x: tf.Tensor, index_of_row: tf.Tensor, row_at: tf.Tensor) -> tf.Tensor:
    return _linear(x, lambda x: _take_rows(x, index_of_row), lambda dy: _spread_rows(dy, row_at))


def _unpack(x: tf.Tensor, index_of_row: tf.Tensor, row_at: tf.Tensor) -> tf.Tensor:
    return _linear(x, lambda x: _spread_rows(x, row_at), lambda dy: _take_rows(dy, index_of_row))


def _linear(x: tf.Tensor, forward: Callable, backward: Callable) -> tf.Tensor:
    @tf.custom_gradient
    def apply(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        y = forward(x)
        return y, lambda dy: backward(tf.ensure_shape(tf.convert_to_tensor(dy), y.shape))

    return apply(x)
