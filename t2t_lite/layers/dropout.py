"""Fast stateless dropout, whose masks are a function of one random key."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

from t2t_lite.layers import switches
from t2t_lite.layers.base import Layer

__all__ = ["Dropout"]

_PATTERNS = 256  # A byte picks one.
_PATTERN_LENGTH = 61  # A prime, so that a pattern seldom meets the same channels twice.

_keys: contextvars.ContextVar[tuple[tf.Tensor, int]] = contextvars.ContextVar("keys")


@contextlib.contextmanager
def key_scope(key: tf.Tensor) -> Iterator[None]:
    """Inside, `next_key` derives its keys from `key` (int64 `[2]`) and the order of its calls."""
    token = _keys.set((key, 0))
    try:
        yield
    finally:
        _keys.reset(token)


def next_key() -> tf.Tensor:
    """Returns a key for one stateless random operation. Outside `key_scope` it is a random one."""
    if _keys.get(None) is None:
        return tf.random.uniform([2], maxval=2**31, dtype=tf.int64)
    key, site = _keys.get()
    _keys.set((key, site + 1))
    return key + tf.constant([0, site], tf.int64)


class Dropout(Layer):
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean.

    Random bits cost more than the rest of a small layer's dropout. So each call draws 256 short
    patterns, a byte to an element, and tiles its mask with a random sequence of them. The rate is
    thus rounded to a whole number of 256ths, at least one.
    """

    def __init__(self, rate: float, name: str | None = None) -> None:
        super().__init__(name)
        self._dropped = min(max(round(rate * 256), 1), 255) if rate else 0

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or not self._dropped:
            return x
        shape, size, drawn = tf.shape(x), tf.size(x), _PATTERNS * _PATTERN_LENGTH
        noise = _random_bytes(drawn + size // _PATTERN_LENGTH + 1)
        kept = tf.cast(tf.reshape(noise[:drawn], [_PATTERNS, -1]) >= self._dropped, x.dtype)
        patterns, picks = kept * (256 / (256 - self._dropped)), tf.cast(noise[drawn:], tf.int32)

        def masked(y: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies([y]):  # The gradient rebuilds the mask, to save memory.
                mask = tf.reshape(tf.reshape(tf.gather(patterns, picks), [-1])[:size], shape)
            return tf.ensure_shape(y * mask, x.shape)

        return tf.custom_gradient(
            lambda y: (masked(y), lambda dy: masked(tf.convert_to_tensor(dy)))
        )(x)


class TokenDropout(Layer):
    """Token dropout, T2T's `symbol_dropout`: each id becomes 0 with probability `rate`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return ids
        return tf.where(tf.random.stateless_uniform(tf.shape(ids), next_key()) < self._rate, 0, ids)


def _random_bytes(least: tf.Tensor) -> tf.Tensor:
    if switches.fixed_shapes:  # XLA cannot compile the operation below.
        return tf.random.stateless_uniform([least], next_key(), 0, 256, tf.int32)
    words = tf.raw_ops.StatelessRandomUniformFullInt(
        shape=[least // 4 + 1], seed=next_key(), dtype=tf.int32
    )
    return tf.reshape(tf.bitcast(words, tf.uint8), [-1])
