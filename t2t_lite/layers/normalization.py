"""LayerNorm and RMSNorm."""

from collections.abc import Callable

import tensorflow as tf

from t2t_lite.layers.base import Layer

__all__ = ["LayerNorm"]


class LayerNorm(Layer):
    """LayerNorm on the last axis: `(x - mean) / sqrt(variance + epsilon) * scale + bias`."""

    def __init__(self, depth: int, epsilon: float = 1e-6, name: str | None = None) -> None:
        super().__init__(name)
        self.epsilon = epsilon
        self.scale = self.add_weight((depth,), "ones", name="scale", autocast=False)
        self.bias = self.add_weight((depth,), "zeros", name="bias", autocast=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        weights = tf.convert_to_tensor(self.scale), tf.convert_to_tensor(self.bias)
        rows = x if x.shape.rank == 2 else tf.reshape(x, [-1, x.shape[-1]])
        y = tf.cast(_layer_norm(tf.cast(rows, tf.float32), *weights, self.epsilon), x.dtype)
        return y if rows is x else tf.ensure_shape(tf.reshape(y, tf.shape(x)), x.shape)


class RmsNorm(Layer):
    """RMSNorm of `[rows, depth]`, as in T5: `x / sqrt(mean(x**2) + epsilon) * scale`."""

    def __init__(self, depth: int, epsilon: float = 1e-6, name: str | None = None) -> None:
        super().__init__(name)
        self.epsilon = epsilon
        self.scale = self.add_weight((depth,), "ones", name="scale", autocast=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        exact = tf.cast(x, tf.float32)
        unit = exact * tf.math.rsqrt(tf.reduce_mean(exact * exact, 1, keepdims=True) + self.epsilon)
        return tf.cast(unit * self.scale, x.dtype)


def _layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    """LayerNorm with a custom gradient, which takes half the operations of the automatic one."""

    def mean(rows: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(rows, axis=1, keepdims=True)

    @tf.custom_gradient
    def normalize(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        centred = x - mean(x)
        inverse_deviation = tf.math.rsqrt(mean(tf.square(centred)) + epsilon)
        unit = centred * inverse_deviation

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
            d_unit = dy * scale
            dx = (d_unit - mean(d_unit) - unit * mean(d_unit * unit)) * inverse_deviation
            return dx, tf.reduce_sum(dy * unit, axis=0), tf.reduce_sum(dy, axis=0)

        return tf.nn.bias_add(unit * scale, bias), gradient

    return normalize(x, scale, bias)
