"""The parts of Xception (Chollet, 2017) as T2T has them, with layer norm."""

from typing import Any

import tensorflow as tf

from t2t_lite.layers.base import Layer
from t2t_lite.layers.convolution import Convolution, Pair, downsample_mask, max_pool
from t2t_lite.layers.normalization import LayerNorm


class Unit(Layer):
    """ReLU, a convolution without bias, and layer norm. `options` are the convolution's."""

    def __init__(
        self, inputs: int, outputs: int, name: str, has_relu: bool = True, **options: Any
    ) -> None:
        super().__init__(name)
        self._has_relu = has_relu
        self.convolution = Convolution(inputs, outputs, name="filters", **options)
        self.norm = LayerNorm(outputs, name="norm")

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        return self.norm(self.convolution(tf.nn.relu(x) if self._has_relu else x, real))


class Block(Layer):
    """Two separable units and max-pooling, added to a shortcut unit. Both branches downsample.

    Args:
        depths: Of the input, of the first unit and of the result.
        shortcut_size, shortcut_relu: The shortcut's kernel size, and whether it begins with a ReLU.
    """

    def __init__(
        self,
        depths: tuple[int, int, int],
        name: str,
        size: Pair = (3, 3),
        strides: Pair = (2, 2),
        shortcut_size: Pair = (1, 1),
        shortcut_relu: bool = True,
        pads_left: bool = False,
    ) -> None:
        super().__init__(name)
        inputs, middle, outputs = depths
        self._pooling = size, strides, pads_left
        self.strides = strides
        options: Any = {"size": size, "is_separable": True, "pads_left": pads_left}
        self.first = Unit(inputs, middle, "first", **options)
        self.second = Unit(middle, outputs, "second", **options)
        options = {"size": shortcut_size, "strides": strides, "pads_left": pads_left}
        self.shortcut = Unit(inputs, outputs, "shortcut", shortcut_relu, **options)

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        y = self.second(self.first(x, real), real)
        return max_pool(y, real, *self._pooling) + self.shortcut(x, real)


def apply_blocks(
    blocks: list[Block], x: tf.Tensor, real: tf.Tensor | None
) -> tuple[tf.Tensor, Any]:
    """Runs the blocks in order, and returns the output and its mask."""
    for block in blocks:
        x, real = block(x, real), downsample_mask(real, block.strides)
    return x, real
