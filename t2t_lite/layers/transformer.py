"""The parts of a Transformer stack. All take and return `[rows, depth]`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from t2t_lite.layers import switches
from t2t_lite.layers.attention import AttentionContext
from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.positions import Positions
from t2t_lite.layers.recomputation import recomputed
from t2t_lite.layers.rows import Rows

__all__: list[str] = []

NormFactory = Callable[[str], Layer]

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "gelu": tf.nn.gelu,
    "gelu_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "silu": lambda x: x * tf.sigmoid(x),
}


class FeedForward(Layer):
    """Widen, activate, dropout, narrow. A gated one multiplies by a second widening."""

    def __init__(
        self,
        depth: int,
        width: int,
        dropout: float,
        initializer: Initializer,
        activation: str = "relu",
        is_gated: bool = False,
        use_bias: bool = True,
    ) -> None:
        super().__init__("network")
        self.widen = Dense(depth, width, use_bias, initializer, "widen")
        self.linear = Dense(depth, width, use_bias, initializer, "linear") if is_gated else None
        self._activate = ACTIVATIONS[activation]
        self.dropout = Dropout(dropout)
        self.narrow = Dense(width, depth, use_bias, initializer, "narrow")

    def call(self, x: tf.Tensor, rows: Rows) -> tf.Tensor:
        hidden = self._activate(self.widen(x))
        if self.linear is not None:
            hidden *= self.linear(x)
        return self.narrow(self.dropout(hidden))


class Processing(Layer):
    """T2T's letters around a sublayer, in order: `n` norm, `d` dropout, `a` add the residual."""

    def __init__(self, letters: str, make_norm: NormFactory, dropout: float, name: str) -> None:
        super().__init__(name)
        self._letters = "" if letters == "none" else letters
        self.norm = make_norm("norm") if "n" in self._letters else None
        self.dropout = Dropout(dropout)

    def call(self, x: tf.Tensor, residual: tf.Tensor | None = None) -> tf.Tensor:
        for letter in self._letters:
            if letter == "a":
                x = tf.add_n([x, residual])  # Unlike `+`, its gradient looks for no broadcast.
            elif letter == "d":
                x = self.dropout(x)
            elif self.norm is not None:
                x = self.norm(x)
        return x


class Sublayer(Layer):
    """`after(inner(before(x)), x)`."""

    def __init__(self, before: Processing, inner: Layer, after: Processing, name: str) -> None:
        super().__init__(name)
        self.before, self.inner, self.after = before, inner, after

    def call(self, x: tf.Tensor, **arguments: Any) -> tf.Tensor:
        return self.after(self.inner(self.before(x), **arguments), x)


class TransformerLayer(Layer):
    """Self-attention, attention to an encoder if there is one, and a feed-forward network."""

    def __init__(
        self,
        self_attention: Sublayer,
        encoder_attention: Sublayer | None,
        feed_forward: Sublayer,
        name: str,
    ) -> None:
        super().__init__(name)
        self.self_attention = self_attention
        self.encoder_attention = encoder_attention
        self.feed_forward = feed_forward

    def call(
        self,
        x: tf.Tensor,
        own: AttentionContext,
        encoder: AttentionContext | None,
        training: bool = False,
    ) -> tf.Tensor:
        x = self.self_attention(x, view=own)
        if self.encoder_attention is not None:
            x = self.encoder_attention(x, view=encoder)
        return self.feed_forward(x, rows=own.rows)

    def call_recomputing(
        self, x: tf.Tensor, own: AttentionContext, encoder: AttentionContext | None
    ) -> tf.Tensor:
        """The layer in training, with nothing but its inputs kept for the gradient."""

        def run(x: tf.Tensor, *heads: tf.Tensor) -> tf.Tensor:
            seen = encoder and dataclasses.replace(encoder, keys=heads[0], values=heads[1])
            return self(x, own=own, encoder=seen, training=True)

        return recomputed(run, x, *((encoder.keys, encoder.values) if encoder else ()))


class TransformerStack(Layer):
    """A first processing, the layers, and a final one. Each layer has its own views.

    The caller adds `positions` to the input, while that still has its padded layout.
    """

    def __init__(
        self,
        positions: Positions,
        first: Processing,
        layers: Sequence[TransformerLayer],
        final: Processing,
        name: str,
    ) -> None:
        super().__init__(name)
        self.positions, self.first = positions, first
        self.layers = list(layers)
        self.final = final

    def call(
        self,
        x: tf.Tensor,
        own: Sequence[AttentionContext],
        encoder: Sequence[AttentionContext] | None = None,
    ) -> tf.Tensor:
        x = self.first(x)
        for i, layer in enumerate(self.layers):
            run = layer.call_recomputing if switches.recomputing else layer
            x = run(x, own=own[i], encoder=encoder[i] if encoder else None)
        return self.final(x)
