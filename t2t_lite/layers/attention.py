"""Multi-head attention. Heads are `[batch, heads, length, width]`."""

import dataclasses

import numpy as np
import tensorflow as tf

from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.dense import Dense, Embedding
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.positions import rotated
from t2t_lite.layers.rows import Rows

__all__: list[str] = []


def mask_value(dtype: tf.DType) -> tf.Tensor:
    """The bias that hides a key. It is finite, so that a query which sees none gives no NaN."""
    return tf.constant(max(-1e9, float(dtype.min) / 2), dtype)


def padding_bias(mask: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hides the keys where `mask` `[batch, length]` is false: `[batch, 1, 1, length]`."""
    return (tf.cast(~mask, dtype) * mask_value(dtype))[:, None, None, :]


def segment_bias(queries: tf.Tensor, keys: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hides the keys of a packed row's other examples: `[batch, 1, queries, keys]`."""
    return tf.cast(queries[:, None, :, None] != keys[:, None, None, :], dtype) * mask_value(dtype)


def causal_bias(length: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Hides the keys after each query: `[length, length]`."""
    position = tf.range(length)
    return tf.cast(position[None, :] > position[:, None], dtype) * mask_value(dtype)


@dataclasses.dataclass
class AttentionContext:
    """What the queries of one attention layer can see.

    Attributes:
        rows: How the queries are laid out.
        bias: Added to the logits `[batch, heads, queries, keys]`.
        keys, values: The encoder's heads, or those that self-attention has had remembered.
    """

    rows: Rows
    bias: tf.Tensor
    keys: tf.Tensor | None = None
    values: tf.Tensor | None = None

    def positions(self, queries: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Where in their sequence the queries of self-attention stand, and where the keys."""
        position = tf.range(tf.shape(queries)[2])
        return position, position

    def remember(self, keys: tf.Tensor, values: tf.Tensor) -> None:
        """Takes the heads that self-attention has made of the queries' own rows."""
        self.keys, self.values = keys, values


class DotProduct(Layer):
    """How heads meet: plain dot products."""

    def placed(self, heads: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        """The queries of self-attention, or their keys, told where they stand."""
        return heads

    def logits(self, queries: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        return tf.matmul(queries, view.keys, transpose_b=True)

    def mix(self, weights: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        return tf.matmul(weights, view.values)


class RotaryDotProduct(DotProduct):
    """Turns queries and keys by their positions, so that only distances count (Su et al., 2021)."""

    def placed(self, heads: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        return rotated(heads, view.positions(heads)[0])


class RelativeDotProduct(DotProduct):
    """Embeds, in each key and value, its distance from the query (Shaw et al., 2018)."""

    def __init__(
        self, reach: int, key_width: int, value_width: int, initializer: Initializer
    ) -> None:
        super().__init__("relative")
        self._reach = reach
        self.keys = Embedding(2 * reach + 1, key_width, initializer, "keys")
        self.values = Embedding(2 * reach + 1, value_width, initializer, "values")

    def logits(self, queries: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        keys = self.keys(_distances(*view.positions(queries), self._reach))
        return super().logits(queries, view) + tf.einsum("bhqd,qkd->bhqk", queries, keys)

    def mix(self, weights: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        values = self.values(_distances(*view.positions(weights), self._reach))
        return super().mix(weights, view) + tf.einsum("bhqk,qkd->bhqd", weights, values)


class BucketedDotProduct(DotProduct):
    """Adds to each logit a number for its head and distance, as in T5. A stack shares one.

    Half of the `buckets` hold one distance each, and the rest widen up to `reach`. If the stack
    `bidirectional`, each direction has half of them.
    """

    def __init__(self, buckets: int, reach: int, heads: int, bidirectional: bool) -> None:
        super().__init__("distances")
        self._reach = reach
        self.biases = Embedding(buckets, heads, "zeros", "biases")
        ahead = np.arange(-reach, reach + 1)
        count = buckets // 2 if bidirectional else buckets
        apart, exact = abs(ahead) if bidirectional else np.maximum(-ahead, 0), count // 2
        growth = np.log(np.maximum(apart, exact) / exact) / np.log(reach / exact)
        widening = np.minimum(exact + (growth * (count - exact) + 1e-6).astype(int), count - 1)
        side = count * (bidirectional & (ahead > 0))
        self._buckets = (np.where(apart < exact, apart, widening) + side).astype(np.int32)

    def logits(self, queries: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        buckets = tf.gather(self._buckets, _distances(*view.positions(queries), self._reach))
        return super().logits(queries, view) + tf.transpose(self.biases(buckets), [2, 0, 1])


def _distances(queries: tf.Tensor, keys: tf.Tensor, reach: int) -> tf.Tensor:
    """`[queries, keys]`, from 0 for a key far behind its query to `2 * reach` for one far ahead."""
    return tf.clip_by_value(keys[None, :] - queries[:, None], -reach, reach) + reach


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

    def call(self, x: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        weights = self._weights_on(self._queries(x, view.rows), view)
        side_outputs.report_attention(weights)
        return self._mixed(weights, view)

    def _queries(self, x: tf.Tensor, rows: Rows) -> tf.Tensor:
        queries = self.query(x)
        return rows.split_heads(queries if self._scale == 1 else queries * self._scale, self.heads)

    def _weights_on(self, queries: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        return tf.nn.softmax(self.product.logits(queries, view) + view.bias)

    def _mixed(self, weights: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        mixed = self.product.mix(self.dropout(weights), view)
        mixed = tf.ensure_shape(mixed, [None, self.heads, None, self.value_width])
        return self.out(view.rows.join_heads(mixed))


class SelfAttention(Attention):
    """Attention of a sequence to itself, and to whatever the view remembers of it."""

    def call(self, x: tf.Tensor, view: AttentionContext) -> tf.Tensor:
        keys, values = self.keys_and_values(x, view.rows)
        view.remember(self.product.placed(keys, view), values)
        queries = self.product.placed(self._queries(x, view.rows), view)
        return self._mixed(self._weights_on(queries, view), view)
