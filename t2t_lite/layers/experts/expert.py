"""The standard expert: a feed-forward network."""

import itertools
from collections.abc import Callable, Sequence

import tensorflow as tf

from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout

_BFLOAT16_ROW_MULTIPLE = 64


class FeedForwardExpert(Layer):
    """A multi-layer perceptron on `[rows, input_size]`.

    Args:
        input_size, hidden_layer_sizes, output_size: The widths. The last defaults to the first.
        activation: Follows each hidden layer, and `dropout` follows that.
        autoscale: Multiplies each product by `sqrt(input_size / its own inputs)`, as in T2T.
        is_gated: Whether the first hidden layer is a GLU, such as SwiGLU.
    """

    def __init__(
        self,
        input_size: int,
        hidden_layer_sizes: Sequence[int],
        output_size: int | None = None,
        *,
        activation: Callable[[tf.Tensor], tf.Tensor] = tf.nn.relu,
        autoscale: bool = False,
        use_bias: bool = False,
        is_gated: bool = False,
        dropout: float = 0.0,
        initializer: Initializer = "glorot_uniform",
        name: str = "expert",
    ) -> None:
        super().__init__(name)
        sizes = list(
            itertools.pairwise([input_size, *hidden_layer_sizes, output_size or input_size])
        )
        names = ["widen", *(f"hidden_{i}" for i in range(1, len(sizes)))][: len(sizes) - 1]
        self.products = [
            Dense(*size, use_bias, initializer, name)
            for size, name in zip(sizes, [*names, "narrow"], strict=True)
        ]
        self.linear = Dense(*sizes[0], use_bias, initializer, "linear") if is_gated else None
        self._activate, self.dropout = activation, Dropout(dropout)
        self._scaled_to = input_size if autoscale else 0

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if x.dtype != tf.bfloat16:
            return self._compute(x)
        # An expert's share of the rows is new at each step, and to compile a bfloat16 kernel for it
        # takes oneDNN longer than to run it.
        rows = tf.shape(x)[0]
        padded = tf.pad(x, [[0, -rows % _BFLOAT16_ROW_MULTIPLE], [0, 0]])
        return self._compute(padded)[:rows]

    def _compute(self, x: tf.Tensor) -> tf.Tensor:
        for number, product in enumerate(self.products[:-1]):
            hidden = self._activate(self._project(product, x))
            if number == 0 and self.linear is not None:
                hidden *= self.linear(x)
            x = self.dropout(hidden)
        return self._project(self.products[-1], x)

    def _project(self, product: Dense, x: tf.Tensor) -> tf.Tensor:
        return product(x) * (self._scaled_to / x.shape[1]) ** 0.5 if self._scaled_to else product(x)
