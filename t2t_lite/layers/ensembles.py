"""Layers for the members of an ensemble, which train side by side in batched matrix products.

Their tensors are `[members, rows, depth]`. The members share no weight.
"""

import keras
import tensorflow as tf

from t2t_lite.layers.base import Layer
from t2t_lite.layers.dense import Embedding
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.recurrent import LstmState, lstm_update


class EnsembleDense(Layer):
    """A linear layer for each member. `kernels` has one matrix for each."""

    def __init__(
        self, members: int, inputs: int, outputs: int, name: str, use_bias: bool = True
    ) -> None:
        super().__init__(name)
        initializer = keras.initializers.RandomNormal(stddev=inputs**-0.5)
        self.kernels = self.add_weight((members, inputs, outputs), initializer, name="kernels")
        self.bias = None
        if use_bias:
            self.bias = self.add_weight((members * outputs,), "zeros", name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = tf.matmul(x, tf.convert_to_tensor(self.kernels))
        return y if self.bias is None else y + tf.reshape(self.bias, [y.shape[0], 1, y.shape[2]])


class EnsembleEmbedding(Embedding):
    """An embedding for each member. A row of the table has the vectors of all members."""

    def __init__(self, members: int, size: int, depth: int, stddev: float, name: str) -> None:
        super().__init__(size, members * depth, keras.initializers.RandomNormal(0, stddev), name)
        self._shape = -1, members, depth

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """Looks up ids of any shape, as `[members, ids, depth]`."""
        return tf.transpose(tf.reshape(super().call(ids), self._shape), [1, 0, 2])


class GatedConvolution(Layer):
    """A residual block: RMSNorm, a convolution of width 3, and a GLU (Gehring et al., 2017).

    The rows are the positions of a padded batch of sequences. The three taps are `dilation` apart.
    """

    def __init__(self, members: int, depth: int, dilation: int, dropout: float, name: str) -> None:
        super().__init__(name)
        self._dilation = dilation
        self.projection = EnsembleDense(members, 3 * depth, 2 * depth, "projection")
        self.dropout = Dropout(dropout)

    def call(self, x: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        """`is_real` `[batch, length]` is false for padding."""
        unit, columns = x * inverse_rms(x), tf.range(tf.shape(is_real)[1])

        def tap(offset: int) -> tf.Tensor:
            is_inside = (columns + offset >= 0) & (columns + offset < tf.size(columns))
            is_inside &= tf.roll(is_real, -offset, axis=1)
            return tf.roll(unit, -offset, axis=1) * tf.cast(tf.reshape(is_inside, [-1, 1]), x.dtype)

        window = tf.concat([tap(-self._dilation), unit, tap(self._dilation)], 2)
        values, gates = tf.split(self.projection(window), 2, axis=2)
        return x + self.dropout(values * tf.sigmoid(gates))


class EnsembleLstm(Layer):
    """An LSTM cell for each member. `read` projects the inputs, so all steps can share that."""

    def __init__(self, members: int, inputs: int, depth: int, name: str) -> None:
        super().__init__(name)
        self._members, self._depth = members, depth
        self.read = EnsembleDense(members, inputs, 4 * depth, "read")
        self.recurrence = EnsembleDense(members, depth, 4 * depth, "recurrence", use_bias=False)

    def zeros(self, rows: tf.Tensor) -> LstmState:
        return (tf.zeros([self._members, rows, self._depth], self.compute_dtype),) * 2

    def call(self, gates: tf.Tensor, state: LstmState) -> LstmState:
        """Makes one step, given the result of `read`."""
        return lstm_update(gates + self.recurrence(state[0]), state[1])


def inverse_rms(x: tf.Tensor) -> tf.Tensor:
    """The factor of RMSNorm, over the last axis."""
    mean_square = tf.reduce_mean(tf.square(tf.cast(x, tf.float32)), -1, keepdims=True)
    return tf.cast(tf.math.rsqrt(mean_square + 1e-6), x.dtype)
