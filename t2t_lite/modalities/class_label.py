"""One class for each example."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.layers.dense import Dense
from t2t_lite.modalities.cross_entropy import cross_entropy
from t2t_lite.modalities.modality import Features, Modality

__all__ = ["ClassLabelModality"]


@registry.MODALITIES.register("class_label:default")
class ClassLabelModality(Modality):
    """Targets `[batch, 1]`. Class 0 is a class like any other, not padding."""

    def __init__(self, hparams: HParams, vocab_size: int, is_target: bool, name: str) -> None:
        super().__init__(hparams, vocab_size, is_target, name)
        self.classes = Dense(self.depth, vocab_size, name="classes")

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        """A class as an input, for `_rev`: its column of the kernel."""
        columns = tf.gather(tf.transpose(self.classes.kernel), data)
        return tf.cast(columns * self.depth**0.5, self.compute_dtype)

    def targets_bottom(self, data: tf.Tensor) -> tf.Tensor:
        return tf.zeros([tf.shape(data)[0], 1, self.depth], self.compute_dtype)

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """Averages an output that is as long as the inputs, or of length 1, without padding."""
        mask = features["inputs_mask"][:, : tf.shape(body_output)[1], None]
        total = tf.reduce_sum(tf.where(mask, tf.cast(body_output, tf.float32), 0.0), 1)
        mean = total / tf.reduce_sum(tf.cast(mask, tf.float32), 1)
        return tf.cast(self.classes(mean), tf.float32)[:, None, :]

    def loss(
        self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        losses = cross_entropy(logits, targets, smoothing)
        return tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)
