"""Dropout whose masks are cheap, and are a function of one key."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator

import tensorflow as tf

from t2t_lite.layers.base import Layer

__all__ = ["Dropout"]

_keys: contextvars.ContextVar[Iterator[tf.Tensor]] = contextvars.ContextVar("keys")


@contextlib.contextmanager
def keyed(key: tf.Tensor) -> Iterator[None]:
    """Inside, `next_key` derives its keys from `key` (int64 `[2]`) and the order of its calls."""
    token = _keys.set(key + tf.constant([0, site], tf.int64) for site in itertools.count())
    try:
        yield
    finally:
        _keys.reset(token)


def next_key() -> tf.Tensor:
    """A key for one stateless random operation. Outside `keyed` it is a random one."""
    if (keys := _keys.get(None)) is None:
        return tf.random.uniform([2], maxval=2**31, dtype=tf.int64)
    return next(keys)


class Dropout(Layer):
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean.

    One random byte decides each element, a quarter of the usual cost. So the rate is rounded to a
    whole number of 256ths, at least one.
    """

    def __init__(self, rate: float, name: str | None = None) -> None:
        super().__init__(name)
        self._dropped = min(max(round(rate * 256), 1), 255) if rate else 0

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or not self._dropped:
            return x
        size = tf.size(x)
        words = tf.raw_ops.StatelessRandomUniformFullInt(
            shape=[(size + 3) // 4], seed=next_key(), dtype=tf.int32
        )
        noise = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], tf.shape(x))
        kept = tf.cast(noise >= self._dropped, x.dtype)
        return x * tf.ensure_shape(kept * (256 / (256 - self._dropped)), x.shape)
