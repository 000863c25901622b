"""What stands between a kind of data and any model body."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import Layer
from t2t_lite.layers.convolution import spatial_mean
from t2t_lite.modalities import cross_entropy

__all__ = ["Modality"]

Features = Mapping[str, Any]


class Modality(Layer):
    """Turns one kind of data into vectors, and vectors into logits.

    For inputs, a subclass writes `bottom`; for targets, `top`, and `bottom` too if they are a
    sequence of ids. The other methods suit the feature as they are.

    Args:
        hparams: The model's.
        feature: The data, which comes as `[batch, length, *feature.step_shape]`.
        name: The start of its weights' names.

    Attributes:
        depth: The width of its vectors, which is `hidden_size` unless a subclass changes it.
    """

    #: The kinds of input that it takes, beside the type under which it is registered.
    also_takes: tuple[str, ...] = ()
    #: Whether it gives one vector for each step of its input. One that gives a grid does not.
    keeps_length = True
    #: What the decoder reads before the first target.
    start_id = 0

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(name)
        self.feature, self.vocab_size = feature, feature.vocab_size
        self.depth = hparams.hidden_size

    def mask(self, data: tf.Tensor) -> tf.Tensor:
        """Boolean `[batch, length]`, false for padding, where the batch brings no mask."""
        if self.feature.has_eos:
            return tf.not_equal(data, 0)
        return tf.ones(tf.shape(data)[:2], tf.bool)

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        """The vectors of an input, `[batch, length, depth]`."""
        raise NotImplementedError

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """`bottom` and its mask. For an image they are `[batch, height, width, depth]` and None.

        A modality that changes the length, or looks across steps, writes this one instead.
        """
        return self.bottom(data), mask

    def _targets_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """What the body may know of the targets: ids shifted right, and of others nothing."""
        if self.feature.step_shape or self.feature.kind == "class_label":
            return tf.zeros([tf.shape(data)[0], tf.shape(data)[1], self.depth], self.compute_dtype)
        shifted = tf.pad(data, [[0, 0], [1, 0]], constant_values=self.start_id)[:, :-1]
        return self.previous_bottom(shifted)

    def previous_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """The vectors of targets that have been written already, as the decoder reads them."""
        return self.bottom(data)

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """Float32 logits `[batch, length, vocab_size]`.

        `features` are those that the body was given. A search with a cache has none.
        """
        raise NotImplementedError

    def loss(
        self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The summed loss of training, and the number of targets. Evaluation goes by `judge`.

        Padding is id 0 among ids that end in EOS. Among numbers it is 0 in the logits too.
        """
        if self.feature.has_eos:
            return cross_entropy.padded_cross_entropy(logits, targets, smoothing)
        if self.feature.step_shape:
            losses = _squared_errors(logits, targets)
        else:
            losses = cross_entropy.cross_entropy(logits, targets, smoothing)
        return tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)

    def _fused_loss(
        self, body_output: tf.Tensor, targets: tf.Tensor, smoothing: float, consistency: float
    ) -> tuple[tf.Tensor, tf.Tensor] | None:
        """`loss` of `top`, with `_divergence`, by a shortcut; or None if it knows of none."""
        return None

    def _divergence(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The summed divergence between the two halves of a batch, which hold the same examples."""
        logits, targets = cross_entropy.match_lengths(logits, targets)
        return tf.reduce_sum(tf.where(self.mask(targets), cross_entropy.divergence(logits), 0.0))

    def judge(self, logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For evaluation: minus each target's loss, and how many ids the model prefers to it."""
        if self.feature.step_shape:
            errors = _squared_errors(logits, targets)
            return -errors, tf.zeros_like(errors, tf.int32)
        wanted = tf.gather(logits, targets, batch_dims=2)
        log_probs = tf.gather(tf.nn.log_softmax(logits), targets, batch_dims=2)
        # Written so that a NaN, or a tie, is never counted as a right answer.
        worse = tf.math.count_nonzero(logits < wanted[:, :, None], 2, dtype=tf.int32)
        return log_probs, logits.shape[2] - 1 - worse

    def predict(self, logits: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The best classes `[batch, count, 1]` with their scores; or the numbers, scored 0."""
        if self.feature.step_shape:
            return logits[:, None], tf.zeros([tf.shape(logits)[0], 1])
        scores, ids = tf.math.top_k(tf.nn.log_softmax(logits[:, 0]), min(count, logits.shape[-1]))
        return ids[:, :, None], scores


def as_grid(body_output: tf.Tensor, features: Features) -> tuple[tf.Tensor, tf.Tensor | None]:
    """An output that is laid out like the inputs, or has length 1, as a grid with its mask."""
    if "inputs_grid" in features:
        if body_output.shape.rank == 4:
            return body_output, None
        batch, length = tf.shape(body_output)[0], tf.shape(body_output)[1]
        width = tf.minimum(length, features["inputs_grid"][1])
        return tf.reshape(body_output, [batch, length // width, width, body_output.shape[2]]), None
    grid = body_output if body_output.shape.rank == 4 else body_output[:, :, None]
    mask = tf.reshape(features["inputs_mask"], [tf.shape(grid)[0], -1, 1])
    return grid, mask[:, : tf.shape(grid)[1]]


def pooled(body_output: tf.Tensor, features: Features) -> tf.Tensor:
    """The mean of such an output without its padding: float32 `[batch, depth]`."""
    return spatial_mean(*as_grid(body_output, features))


def _squared_errors(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(predictions - targets), 2)
