"""The parts of a Transformer stack. All take and return `[rows, depth]`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from t2t_lite.layers import switches
from t2t_lite.layers.attention import AttentionContext
from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.gradient_checkpointing import checkpoint
from t2t_lite.layers.positions import Positions
from t2t_lite.layers.rows import Rows

NormFactory = Callable[[str], Layer]


def _in_float32(function: Callable, x: tf.Tensor, **options: Any) -> tf.Tensor:
    """A processor has no fast bfloat16 kernel for the sigmoid, tanh or erf, or their gradients."""
    return tf.cast(function(tf.cast(x, tf.float32), **options), x.dtype)


ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "relu": tf.nn.relu,
    "gelu": lambda x: _in_float32(tf.nn.gelu, x),
    "gelu_tanh": lambda x: _in_float32(tf.nn.gelu, x, approximate=True),
    "silu": lambda x: x * _in_float32(tf.sigmoid, x),
}


class FeedForward(Layer):
    """The feed-forward network: up-projection (`widen`), activation, down-projection (`narrow`).

    A gated one multiplies the activation by a second up-projection (`linear`). With `silu` that is
    SwiGLU, and with `gelu` it is GEGLU (Shazeer, 2020).
    """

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
    """Pre- or post-processing by T2T's letters: `n` norm, `d` dropout, `a` add the residual."""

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
    """A residual block: `after(inner(before(x)), x)`."""

    def __init__(self, before: Processing, inner: Layer, after: Processing, name: str) -> None:
        super().__init__(name)
        self.before, self.inner, self.after = before, inner, after

    def call(self, x: tf.Tensor, **arguments: Any) -> tf.Tensor:
        return self.after(self.inner(self.before(x), **arguments), x)


class TransformerLayer(Layer):
    """Self-attention, cross-attention if there is an encoder, and a feed-forward network."""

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
        self_context: AttentionContext,
        cross_context: AttentionContext | None,
        training: bool = False,
    ) -> tf.Tensor:
        x = self.self_attention(x, context=self_context)
        if self.encoder_attention is not None:
            x = self.encoder_attention(x, context=cross_context)
        return self.feed_forward(x, rows=self_context.rows)

    def call_checkpointed(
        self, x: tf.Tensor, self_context: AttentionContext, cross_context: AttentionContext | None
    ) -> tf.Tensor:
        """Runs the layer in training, with gradient checkpointing."""

        def run(x: tf.Tensor, *heads: tf.Tensor) -> tf.Tensor:
            cross = cross_context and replace(cross_context, keys=heads[0], values=heads[1])
            return self(x, self_context=self_context, cross_context=cross, training=True)

        memory = (cross_context.keys, cross_context.values) if cross_context else ()
        return checkpoint(run, x, *memory)


class TransformerStack(Layer):
    """An encoder or decoder stack: embedding dropout and norm, the layers, and a final norm.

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
        self_contexts: Sequence[AttentionContext],
        cross_contexts: Sequence[AttentionContext] | None = None,
    ) -> tf.Tensor:
        x = self.first(x)
        for i, layer in enumerate(self.layers):
            run = layer.call_checkpointed if switches.recomputing else layer
            cross = cross_contexts[i] if cross_contexts else None
            x = run(x, self_context=self_contexts[i], cross_context=cross)
        return self.final(x)
