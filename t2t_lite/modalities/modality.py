"""`Modality`, the base class of the input embeddings, output heads and losses."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import Layer
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import spatial_mean
from t2t_lite.modalities import cross_entropy

__all__ = ["Modality"]

Features = Mapping[str, Any]


@graph_safe
class Modality(Layer):
    """Embeds one kind of data as vectors, and projects vectors to its logits.

    For inputs, a subclass implements `bottom`; for targets, `top`, and `bottom` too if they are a
    sequence of ids. The other methods have defaults that suit the feature.

    Args:
        feature: The data, which comes as `[batch, length, *feature.step_shape]`.
        name: The prefix of its weights' names.

    Attributes:
        depth: The width of its vectors, which is `hidden_size` unless a subclass changes it.
    """

    #: The kinds of input that it takes, beside the type under which it is registered.
    also_takes: tuple[str, ...] = ()
    #: Whether it gives one vector for each step of its input. One that gives a grid does not.
    keeps_length = True
    #: The decoder's start token.
    start_id = 0

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(name)
        self.feature, self.vocab_size = feature, feature.vocab_size
        self.depth = hparams.hidden_size

    def mask(self, data: tf.Tensor) -> tf.Tensor:
        """Returns the default mask: boolean `[batch, length]`, false for padding."""
        if self.feature.has_eos:
            return tf.not_equal(data, 0)
        return tf.ones(tf.shape(data)[:2], tf.bool)

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        """Embeds an input as `[batch, length, depth]`."""
        raise NotImplementedError

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Returns `bottom` and its mask; for an image, `[batch, height, width, depth]` and None.

        A modality that changes the length, or looks across steps, implements this one instead.
        """
        return self.bottom(data), mask

    def previous_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """Embeds earlier targets as the decoder's input."""
        return self.bottom(data)

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """Projects to float32 logits `[batch, length, vocab_size]`.

        `features` are those that the body was given. They are empty in `decode_step`.
        """
        raise NotImplementedError

    def loss(
        self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the summed training loss and the number of targets. Evaluation uses `judge`.

        Padding is id 0 among ids that end in EOS. In regression, it is 0 in the outputs too.
        """
        if self.feature.has_eos:
            return cross_entropy.padded_cross_entropy(logits, targets, smoothing)
        if self.feature.step_shape:
            losses = _squared_errors(logits, targets)
        else:
            losses = cross_entropy.cross_entropy(logits, targets, smoothing)
        return tf.reduce_sum(losses), tf.cast(tf.size(losses), tf.float32)

    def judge(self, logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores each target for evaluation: its log-probability (or minus its loss), and rank."""
        if self.feature.step_shape:
            errors = _squared_errors(logits, targets)
            return -errors, tf.zeros_like(errors, tf.int32)
        wanted = tf.gather(logits, targets, batch_dims=2)
        log_probs = tf.gather(tf.nn.log_softmax(logits), targets, batch_dims=2)
        # Written so that a NaN, or a tie, is never counted as a right answer.
        worse = tf.math.count_nonzero(logits < wanted[:, :, None], 2, dtype=tf.int32)
        return log_probs, logits.shape[2] - 1 - worse

    def predict(self, logits: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the top classes `[batch, count, 1]` and their scores, or regressions and 0."""
        if self.feature.step_shape:
            return logits[:, None], tf.zeros([tf.shape(logits)[0], 1])
        scores, ids = tf.math.top_k(tf.nn.log_softmax(logits[:, 0]), min(count, logits.shape[-1]))
        return ids[:, :, None], scores


def embed_targets(modality: Modality, targets: tf.Tensor) -> tf.Tensor:
    """Embeds the targets shifted right, for teacher forcing. Classes and floats give zeros."""
    if modality.feature.step_shape or modality.feature.kind == "class_label":
        shape = [tf.shape(targets)[0], tf.shape(targets)[1], modality.depth]
        return tf.zeros(shape, modality.compute_dtype)
    shifted = tf.pad(targets, [[0, 0], [1, 0]], constant_values=modality.start_id)[:, :-1]
    return modality.previous_bottom(shifted)


def as_grid(body_output: tf.Tensor, features: Features) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Returns a grid and its mask, for an output that is shaped like the inputs or has length 1."""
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
    """Mean-pools such an output, without its padding, to float32 `[batch, depth]`."""
    return spatial_mean(*as_grid(body_output, features))


def _squared_errors(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(predictions - targets), 2)
