"""Dense and embedding layers. Every matrix product with a weight goes through them."""

import keras
import tensorflow as tf

from t2t_lite.layers import switches
from t2t_lite.layers.base import Initializer, Layer

__all__ = ["Dense", "Embedding"]

_LARGE_MATRIX = 1 << 17  # Elements.


def _matmul(x: tf.Tensor, matrix: tf.Tensor, transposed: bool = False) -> tf.Tensor:
    if switches.few_rows and matrix.shape.num_elements() >= _LARGE_MATRIX:
        # For few rows the plain kernel reads the matrix where it lies, and thrashes the cache if
        # its width is a power of two. The batched kernel repacks it, and is up to twice as fast.
        return tf.matmul(x[None], matrix[None], transpose_b=transposed)[0]
    return tf.matmul(x, matrix, transpose_b=transposed)


class Dense(Layer):
    """A linear layer on `[rows, inputs]`, with an optional bias and LoRA adapter."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        use_bias: bool = True,
        initializer: Initializer = "glorot_uniform",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel = self.add_weight((inputs, outputs), initializer, name="kernel")
        self.bias = self.add_weight((outputs,), "zeros", name="bias") if use_bias else None
        self.adapter: list[keras.Variable] = []

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = _matmul(x, tf.convert_to_tensor(self.kernel))
        if self.adapter:
            y += tf.matmul(tf.matmul(x, self.adapter[0]), self.adapter[1])
        return y if self.bias is None else tf.nn.bias_add(y, self.bias)


class Embedding(Layer):
    """An embedding table `[size, depth]`, which can also serve as a tied output layer."""

    def __init__(
        self, size: int, depth: int, initializer: Initializer, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.table = self.add_weight((size, depth), initializer, name="table", autocast=False)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """Looks up ids of any shape."""
        return tf.cast(tf.gather(self.table, ids), self.compute_dtype)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Projects `[..., depth]` to float32 logits `[..., size]`."""
        size, depth = self.table.shape
        rows = tf.reshape(x, [-1, depth])
        product = _matmul(rows, tf.cast(self.table, x.dtype), transposed=True)
        return tf.reshape(tf.cast(product, tf.float32), tf.concat([tf.shape(x)[:-1], [size]], 0))
