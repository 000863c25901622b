"""Batch normalisation (Ioffe and Szegedy, 2015) that several replicas can run at once."""

import tensorflow as tf

from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Layer
from t2t_lite.layers.convolution import zero_padding

__all__ = ["BatchNorm"]


class BatchNorm(Layer):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` for each channel of a grid.

    Training uses the mean and variance of the replica's own shard of the batch, and reports them.
    The training step then updates the running statistics once, from the average over all shards.
    A layer whose scale is frozen always uses the running statistics.
    """

    def __init__(self, depth: int, epsilon: float = 1e-4, name: str | None = None) -> None:
        super().__init__(name)
        self.epsilon = epsilon
        self.scale, self.bias, self.mean, self.variance = (
            self.add_weight((depth,), start, trainable=is_trained, name=kind, autocast=False)
            for kind, start, is_trained in [
                ("scale", "ones", True),
                ("bias", "zeros", True),
                ("mean", "zeros", False),
                ("variance", "ones", False),
            ]
        )

    def call(
        self, x: tf.Tensor, real: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        scale, bias = tf.convert_to_tensor(self.scale), tf.convert_to_tensor(self.bias)
        if not training or not self.scale.trainable:
            return self._normalize(x, self.mean, self.variance)
        if real is None:
            y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
                x=x, scale=scale, offset=bias, mean=[], variance=[], epsilon=self.epsilon
            )
        else:
            exact, count = tf.cast(x, tf.float32), tf.math.count_nonzero(real, dtype=tf.float32)
            mean = tf.reduce_sum(zero_padding(exact, real), [0, 1, 2]) / count
            variance = tf.reduce_sum(zero_padding(tf.square(exact - mean), real), [0, 1, 2]) / count
            y = self._normalize(x, mean, variance)
        side_outputs.report_statistic(self.mean, mean)
        side_outputs.report_statistic(self.variance, variance)
        return y

    def _normalize(self, x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        factor = self.scale * tf.math.rsqrt(variance + self.epsilon)
        return tf.cast(tf.cast(x, tf.float32) * factor + (self.bias - mean * factor), x.dtype)
