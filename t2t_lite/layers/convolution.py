"""Convolutions and pooling over `[batch, height, width, depth]`.

A sequence is a grid of width 1. `real` is then its mask, boolean `[batch, height, width]` and false
for padding, and no result depends on the amount of padding. For images it is None. It is not named
`mask`, because Keras handles an argument of that name itself.
"""

import keras
import tensorflow as tf

from t2t_lite.layers.base import Initializer, Layer

__all__ = ["Convolution"]

Pair = tuple[int, int]


def _he_normal(shape: tuple[int, ...], dtype: str | None = None) -> tf.Tensor:
    return keras.initializers.HeNormal()(shape, dtype)


class Convolution(Layer):
    """A convolution that divides each side by its stride, rounding up.

    Args:
        inputs, outputs: The numbers of channels.
        size, strides: The kernel size and the strides, as (height, width).
        bias: The initializer of a bias, such as `zeros`. The default is to have none.
        is_separable: Whether it is depthwise separable.
        pads_left: Whether it is causal: a position sees none after it.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Pair = (3, 3),
        strides: Pair = (1, 1),
        *,
        bias: Initializer | None = None,
        is_separable: bool = False,
        pads_left: bool = False,
        initializer: Initializer = _he_normal,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.size, self.strides, self._pads_left = size, strides, pads_left
        self.depthwise = None
        if is_separable:
            spread = keras.initializers.RandomNormal(stddev=(size[0] * size[1]) ** -0.5)
            self.depthwise = self.add_weight((*size, inputs, 1), spread, name="depthwise")
        window = (1, 1) if is_separable else size
        self.kernel = self.add_weight((*window, inputs, outputs), initializer, name="kernel")
        self.bias = self.add_weight((outputs,), bias, name="bias") if bias else None

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        x, padding = _pad(x, real, self.size, self._pads_left, 0.0)
        strides = self.strides
        if self.size == (1, 1):
            # With a stride, oneDNN's gradient of such a kernel can write beyond its buffer.
            x, strides = x[:, :: strides[0], :: strides[1]], (1, 1)
        if self.depthwise is not None:
            filters = tf.convert_to_tensor(self.depthwise)
            x = tf.nn.depthwise_conv2d(x, filters, [1, *strides, 1], padding)
            strides = (1, 1)
        y = tf.nn.conv2d(x, tf.convert_to_tensor(self.kernel), strides, padding)
        return y if self.bias is None else tf.nn.bias_add(y, self.bias)


def max_pool(
    x: tf.Tensor, real: tf.Tensor | None, size: Pair, strides: Pair, pads_left: bool = False
) -> tf.Tensor:
    x, padding = _pad(x, real, size, pads_left, float(x.dtype.min))
    return zero_padding(tf.nn.max_pool2d(x, size, strides, padding), downsample_mask(real, strides))


def downsample_mask(real: tf.Tensor | None, strides: Pair) -> tf.Tensor | None:
    """Returns the mask of a strided operation's output."""
    return None if real is None else real[:, :: strides[0], :: strides[1]]


def zero_padding(x: tf.Tensor, real: tf.Tensor | None) -> tf.Tensor:
    return x if real is None else tf.where(real[..., None], x, tf.zeros([], x.dtype))


def spatial_mean(x: tf.Tensor, real: tf.Tensor | None) -> tf.Tensor:
    """Global average pooling without the padding, to float32 `[batch, depth]`."""
    exact = tf.cast(x, tf.float32)
    if real is None:
        return tf.reduce_mean(exact, [1, 2])
    count = tf.reduce_sum(tf.cast(real, tf.float32), [1, 2])
    return tf.reduce_sum(zero_padding(exact, real), [1, 2]) / count[:, None]


def _pad(
    x: tf.Tensor, real: tf.Tensor | None, size: Pair, pads_left: bool, value: float
) -> tuple[tf.Tensor, str]:
    """Pads explicitly, since with a stride the offset of `SAME` depends on the padded length."""
    if real is None and not pads_left:
        return x, "SAME"
    filling = tf.constant(value, x.dtype)
    if real is not None:
        x = tf.where(real[..., None], x, filling)
    before = [side - 1 if pads_left else (side - 1) // 2 for side in size]
    margins = [[n, side - 1 - n] for n, side in zip(before, size, strict=True)]
    return tf.pad(x, [[0, 0], *margins, [0, 0]], constant_values=filling), "VALID"
