"""Modalities without weights, for a body that has its own first and last layers."""

import math

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import zero_padding
from t2t_lite.modalities.modality import Features, Modality
from t2t_lite.modalities.real import as_floats, steps_of

_KINDS = ("symbol", "class_label", "image", "audio", "real")


@graph_safe
class IdentityModality(Modality):
    """The body gets floats as they are, pixels from -1 to 1, and ids one-hot.

    Its output is taken as the logits or the numbers, averaged if there is one target.
    """

    also_takes = _KINDS

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        self.keeps_length = not (len(feature.step_shape) == 3 and feature.length == 1)
        self.depth = math.prod(feature.step_shape) if feature.step_shape else feature.vocab_size
        if not self.keeps_length:
            self.depth = feature.step_shape[2]

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        if self.feature.step_shape:
            floats = as_floats(data, self.compute_dtype)
            return tf.reshape(floats, [tf.shape(data)[0], -1, self.depth])
        return zero_padding(tf.one_hot(data, self.depth, dtype=self.compute_dtype), self.mask(data))

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        if self.keeps_length:
            return self.bottom(data), mask
        return as_floats(data[:, 0], self.compute_dtype), None

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        if self.feature.has_eos:
            return tf.cast(body_output, tf.float32)
        return tf.cast(steps_of(body_output, features, self.feature), tf.float32)


for _name in ("generic:default", "generic:identity", *(f"{kind}:identity" for kind in _KINDS)):
    registry.register_modality(_name)(IdentityModality)
