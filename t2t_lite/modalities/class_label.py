"""Classification heads. Class 0 is a class like any other, not padding."""

from typing import Any

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import Pair, downsample_mask, spatial_mean
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.xception import Block, Unit
from t2t_lite.modalities.modality import Features, Modality, as_grid, pooled


@registry.register_modality("class_label:default")
@graph_safe
class ClassLabelModality(Modality):
    """Mean pooling over the body's output, and a dense layer."""

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        self.classes = Dense(self.depth, self.vocab_size, name="classes")

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        """Embeds a class as its column of the kernel, for a `_rev` problem."""
        columns = tf.gather(tf.transpose(self.classes.kernel), data)
        return tf.cast(columns * self.depth**0.5, self.compute_dtype)

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        return tf.cast(self.classes(pooled(body_output, features)), tf.float32)[:, None, :]


@registry.register_modality("class_label:class_label_2d")
@graph_safe
class ClassLabel2DModality(Modality):
    """Xception's exit flow, over a grid of any shape."""

    _size: Pair = (3, 3)
    _strides: Pair = (2, 2)
    _pads_left = False

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        depth, size, left = self.depth, self._size, self._pads_left
        depths = depth, depth, depth * 5 // 4
        self.block = Block(depths, "exit", size, self._strides, size, pads_left=left)
        options: Any = {"size": size, "is_separable": True, "pads_left": left}
        self.wider = Unit(depths[2], 2 * depth, "wider", has_relu=False, **options)
        self.widest = Unit(2 * depth, depth * 5 // 2, "widest", **options)
        self.classes = Dense(depth * 5 // 2, self.vocab_size, name="classes")

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        x, real = self._reshape(*as_grid(body_output, features))
        x, real = self.block(x, real), downsample_mask(real, self._strides)
        x = tf.nn.relu(self.widest(self.wider(x, real), real))
        return tf.cast(self.classes(spatial_mean(x, real)), tf.float32)[:, None, :]

    def _reshape(self, x: tf.Tensor, real: tf.Tensor | None) -> tuple[tf.Tensor, Any]:
        return x, real


@registry.register_modality("class_label:class_label_1d")
@graph_safe
class ClassLabel1DModality(ClassLabel2DModality):
    """The exit flow along a sequence. An image is read row by row."""

    _size, _strides, _pads_left = (5, 1), (4, 1), True

    def _reshape(self, x: tf.Tensor, real: tf.Tensor | None) -> tuple[tf.Tensor, Any]:
        return tf.reshape(x, [tf.shape(x)[0], -1, 1, x.shape[3]]), real
