"""What stands between a kind of data and any model body."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite.hparams import HParams
from t2t_lite.layers.base import Layer

__all__ = ["Modality"]

Features = Mapping[str, tf.Tensor]


class Modality(Layer):
    """Turns one kind of data into vectors `[batch, length, hidden_size]`, and vectors into logits.

    Args:
        hparams: The model's.
        vocab_size: How many ids the feature has.
        is_target: Whether `targets_bottom`, `top` and `loss` will be called.
        name: The start of its weights' names.
    """

    #: What the decoder reads before the first target.
    start_id = 0

    def __init__(self, hparams: HParams, vocab_size: int, is_target: bool, name: str) -> None:
        super().__init__(name)
        self.vocab_size = vocab_size
        self.depth = hparams.hidden_size

    def mask(self, data: tf.Tensor) -> tf.Tensor:
        """Boolean `[batch, length]`, false for padding."""
        return tf.ones(tf.shape(data)[:2], tf.bool)

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        """The vectors of an input."""
        raise NotImplementedError

    def targets_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """What the body may know of the targets: nothing of any position until after it."""
        raise NotImplementedError

    def previous_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """The vectors of targets that have been written already, as the decoder reads them."""
        return self.bottom(data)

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """Float32 logits `[batch, length, vocab_size]`. `features` are those the body was given."""
        raise NotImplementedError

    def loss(
        self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The summed loss, and the number of targets it was summed over."""
        raise NotImplementedError

    def top_and_loss(
        self, body_output: tf.Tensor, features: Features, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`loss` of `top`, for which a subclass may know a faster way."""
        return self.loss(self.top(body_output, features), targets, smoothing)
