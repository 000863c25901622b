"""Multi-head attention. Heads are `[batch, heads, length, width]`."""

import dataclasses

import numpy as np
import tensorflow as tf

from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.dense import Dense, Embedding
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.positions import rotated
from t2t_lite.layers.rows import Rows

__all__: list[str] = []

_NEVER = -1e9


def padding_bias(mask: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hides the keys where `mask` `[batch, length]` is false: `[batch, 1, 1, length]`."""
    return tf.cast(tf.where(mask, 0.0, _NEVER), dtype)[:, None, None, :]


def causal_bias(length: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hides the keys after each query: `[length, length]`."""
    position = tf.range(length)
    return tf.cast(tf.where(position[None, :] <= position[:, None], 0.0, _NEVER), dtype)


@dataclasses.dataclass
class View:
    """What the queries of one attention layer can see.

    Attributes:
        rows: How the queries are laid out.
        bias: Added to the logits `[batch, heads, queries, keys]`.
        keys, values: Heads that are known already: the encoder's, or those of earlier steps.
    """

    rows: Rows
    bias: tf.Tensor | None = None
    keys: tf.Tensor | None = None
    values: tf.Tensor | None = None


class DotProduct(Layer):
    """How heads meet: plain dot products."""

    def placed(self, heads: tf.Tensor, start: tf.Tensor | int) -> tf.Tensor:
        """Queries or keys of self-attention, told that their positions begin at `start`."""
        return heads

    def logits(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return tf.matmul(queries, keys, transpose_b=True)

    def mix(self, weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.matmul(weights, values)


class RotaryDotProduct(DotProduct):
    """Turns queries and keys by their positions, so that only distances count (Su et al., 2021)."""

    def placed(self, heads: tf.Tensor, start: tf.Tensor | int) -> tf.Tensor:
        return rotated(heads, start)


class RelativeDotProduct(DotProduct):
    """Adds to each key and value an embedding of its distance from the query (Shaw et al., 2018).

    The queries are taken to be the last of the keys' positions.
    """

    def __init__(
        self, reach: int, key_width: int, value_width: int, initializer: Initializer
    ) -> None:
        super().__init__("relative")
        self._reach = reach
        self.keys = Embedding(2 * reach + 1, key_width, initializer, "keys")
        self.values = Embedding(2 * reach + 1, value_width, initializer, "values")

    def logits(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        logits = super().logits(queries, keys)
        return logits + tf.einsum("bhqd,qkd->bhqk", queries, self.keys(self._distances(logits)))

    def mix(self, weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        relative = tf.einsum("bhqk,qkd->bhqd", weights, self.values(self._distances(weights)))
        return super().mix(weights, values) + relative

    def _distances(self, logits: tf.Tensor) -> tf.Tensor:
        return _clipped_distances(logits, self._reach)


class BucketedDotProduct(DotProduct):
    """Adds to each logit a number for its head and distance, as in T5. A stack shares one.

    Half of the `buckets` hold one distance each, and the rest widen up to `reach`. If the stack
    `looks_ahead`, each direction has half of them.
    """

    def __init__(self, buckets: int, reach: int, heads: int, looks_ahead: bool) -> None:
        super().__init__("distances")
        self._reach = reach
        self.biases = Embedding(buckets, heads, "zeros", "biases")
        ahead = np.arange(-reach, reach + 1)
        count = buckets // 2 if looks_ahead else buckets
        apart, exact = abs(ahead) if looks_ahead else np.maximum(-ahead, 0), count // 2
        growth = np.log(np.maximum(apart, exact) / exact) / np.log(reach / exact)
        widening = np.minimum(exact + (growth * (count - exact) + 1e-6).astype(int), count - 1)
        side = count * (looks_ahead & (ahead > 0))
        self._buckets = (np.where(apart < exact, apart, widening) + side).astype(np.int32)

    def logits(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        logits = super().logits(queries, keys)
        buckets = tf.gather(self._buckets, _clipped_distances(logits, self._reach))
        return logits + tf.transpose(self.biases(buckets), [2, 0, 1])


def _clipped_distances(logits: tf.Tensor, reach: int) -> tf.Tensor:
    """`[queries, keys]`, from 0 for a key far behind its query to `2 * reach` for one far ahead."""
    queries, keys = tf.shape(logits)[2], tf.shape(logits)[3]
    distances = tf.range(keys)[None, :] - tf.range(keys - queries, keys)[:, None]
    return tf.clip_by_value(distances, -reach, reach) + reach


class Attention(Layer):
    """Attention from `[rows, depth]` to keys and values that were computed beforehand."""

    def __init__(
        self,
        depth: int,
        heads: int,
        key_width: int,
        value_width: int,
        dropout: float,
        initializer: Initializer,
        product: DotProduct | None = None,
        use_bias: bool = False,
        is_scaled: bool = True,
    ) -> None:
        super().__init__("heads")
        self.heads, self.key_width, self.value_width = heads, key_width, value_width
        self.query = Dense(depth, heads * key_width, use_bias, initializer, "query")
        self.key = Dense(depth, heads * key_width, use_bias, initializer, "key")
        self.value = Dense(depth, heads * value_width, use_bias, initializer, "value")
        self.out = Dense(heads * value_width, depth, use_bias, initializer, "output")
        self._scale = key_width**-0.5 if is_scaled else 1.0
        self.product = product or DotProduct()
        self.dropout = Dropout(dropout)

    def keys_and_values(self, x: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
        """The heads that let `x`, `[rows, depth]`, be attended to."""
        keys, values = self.key(x), self.value(x)
        return rows.split_heads(keys, self.heads), rows.split_heads(values, self.heads)

    def call(self, x: tf.Tensor, view: View) -> tf.Tensor:
        return self._attend(self._queries(x, view.rows), view)

    def _queries(self, x: tf.Tensor, rows: Rows) -> tf.Tensor:
        return rows.split_heads(self.query(x) * self._scale, self.heads)

    def _attend(self, queries: tf.Tensor, view: View) -> tf.Tensor:
        logits = self.product.logits(queries, view.keys)
        weights = tf.nn.softmax(logits if view.bias is None else logits + view.bias)
        mixed = self.product.mix(self.dropout(weights), view.values)
        mixed = tf.ensure_shape(mixed, [None, self.heads, None, self.value_width])
        return self.out(view.rows.join_heads(mixed))


class SelfAttention(Attention):
    """Attention of a sequence to itself. It appends its own keys and values to the view's."""

    def call(self, x: tf.Tensor, view: View) -> tf.Tensor:
        keys, values = self.keys_and_values(x, view.rows)
        start = 0 if view.keys is None else tf.shape(view.keys)[2]
        keys = self.product.placed(keys, start)
        if view.keys is not None:
            keys, values = tf.concat([view.keys, keys], 2), tf.concat([view.values, values], 2)
        view.keys, view.values = keys, values
        return self._attend(self.product.placed(self._queries(x, view.rows), start), view)

    def empty_cache(self, batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The keys and values of no positions."""
        widths = self.key_width, self.value_width
        return tuple(tf.zeros([batch, self.heads, 0, w], self.compute_dtype) for w in widths)
