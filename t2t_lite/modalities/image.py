"""Images, as inputs and as targets."""

import math

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.attention import mask_value
from t2t_lite.layers.base import Layer
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.squashed import SquashedOuterWrapper
from t2t_lite.layers.xception import Block, Unit, apply_blocks
from t2t_lite.modalities.modality import Features, Modality
from t2t_lite.modalities.symbol import SymbolModality
from t2t_lite.special_tokens import NUM_RESERVED_TOKENS


class _EntryFlow(Layer):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__("entry")
        self.first = Unit(channels, 32, "first", has_relu=False, strides=(2, 2))
        self.second = Unit(32, 64, "second")
        depths = [64, min(128, depth), min(256, depth), depth]
        self.blocks = [
            Block((depths[i], depths[i + 1], depths[i + 1]), f"stage_{i}", shortcut_relu=i == 0)
            for i in range(3)
        ]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return apply_blocks(self.blocks, self.second(self.first(x)), None)[0]


@registry.register_modality("image:default")
@graph_safe
class ImageModality(Modality):
    """Xception's entry flow, which downsamples each side by 16.

    One image gives a grid. Each frame of a sequence gives one vector: the mean of its grid,
    after a ReLU.
    """

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        self.keeps_length = feature.length != 1
        self.frames = SquashedOuterWrapper(self._flow(hparams), 3, name="frames")
        self.frames.build([None, None, *feature.step_shape])

    def _flow(self, hparams: HParams) -> Layer:
        return _EntryFlow(self.feature.step_shape[2], self.depth)

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        pixels, axes = tf.cast(data, tf.float32), [2, 3, 4]
        mean, variance = tf.nn.moments(pixels, axes, keepdims=True)
        least = 1 / math.prod(self.feature.step_shape)
        grids = self.frames((pixels - mean) * tf.math.rsqrt(tf.maximum(variance, least)))
        if self.keeps_length:
            return tf.reduce_mean(tf.nn.relu(grids), [2, 3]), mask
        return grids[:, 0], None


@registry.register_modality("image:small_image_modality")
@graph_safe
class SmallImageModality(ImageModality):
    """One convolution, which halves each side if `compress_steps` is above 0."""

    def _flow(self, hparams: HParams) -> Layer:
        strides = (2, 2) if hparams.compress_steps else (1, 1)
        return Unit(self.feature.step_shape[2], self.depth, "entry", False, strides=strides)


@registry.register_modality("image:pixels")
@graph_safe
class PixelModality(SymbolModality):
    """An image as targets: 256 ids for each channel of each pixel. Black is not padding."""

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        is_pixel = tf.range(self.vocab_size) >= NUM_RESERVED_TOKENS
        return tf.where(is_pixel, super().top(body_output, features), mask_value(tf.float32))

    def loss(
        self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        first = NUM_RESERVED_TOKENS  # Smoothing must give the impossible ids no share.
        return super().loss(logits[:, :, first:], targets - first, smoothing)
