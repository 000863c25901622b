"""Telling a model where each token stands."""

import math

import tensorflow as tf

__all__ = ["timing_signal"]


def timing_signal(
    length: tf.Tensor | int,
    channels: int,
    min_timescale: float = 1.0,
    max_timescale: float = 1e4,
    start_index: tf.Tensor | int = 0,
) -> tf.Tensor:
    """T2T's sinusoids, `[length, channels]`: all sines, all cosines, and a zero if need be."""
    count = channels // 2
    decay = math.log(max_timescale / min_timescale) / max(count - 1, 1)
    frequencies = min_timescale * tf.exp(tf.range(count, dtype=tf.float32) * -decay)
    angles = tf.cast(tf.range(length) + start_index, tf.float32)[:, None] * frequencies
    return tf.pad(tf.concat([tf.sin(angles), tf.cos(angles)], 1), [[0, 0], [0, channels % 2]])
