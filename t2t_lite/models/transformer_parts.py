"""Translates hparams into the layers of a Transformer."""

from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.attention import (
    Attention,
    DotProduct,
    RelativeDotProduct,
    RotaryDotProduct,
    SelfAttention,
)
from t2t_lite.layers.base import Layer
from t2t_lite.layers.dense import Embedding
from t2t_lite.layers.initializers import kernel_initializer
from t2t_lite.layers.normalization import LayerNorm
from t2t_lite.layers.transformer import (
    FeedForward,
    Processing,
    Sublayer,
    TransformerLayer,
    TransformerStack,
)

__all__: list[str] = []

_TARGET_SPACES = 32


class TransformerParts:
    """One method for each part, so that a variant replaces just the part in which it differs."""

    def __init__(self, hparams: HParams) -> None:
        self.hparams = hparams
        self.depth = hparams.hidden_size
        self.initializer = kernel_initializer(hparams.initializer, hparams.initializer_gain)

    def encoder(self) -> TransformerStack:
        return self._stack("encoder", self.hparams.num_encoder_layers, has_encoder=False)

    def decoder(self, has_encoder: bool) -> TransformerStack:
        return self._stack("decoder", self.hparams.num_decoder_layers, has_encoder)

    def target_space(self, target_space_id: int) -> Embedding | None:
        """The table of target languages, one row of which is added to every input."""
        if not self.hparams.use_target_space_embedding:
            return None
        if not 0 <= target_space_id < _TARGET_SPACES:
            raise UserError(f"target_space_id is {target_space_id}. Choose one from 0 to 31.")
        return Embedding(_TARGET_SPACES, self.depth, self.initializer, "target_space")

    def norm(self, name: str) -> Any:
        if self.hparams.norm_type == "none":
            return None
        return LayerNorm(self.depth, self.hparams.norm_epsilon, name)

    def feed_forward(self) -> Layer:
        hparams = self.hparams
        return FeedForward(self.depth, hparams.filter_size, hparams.relu_dropout, self.initializer)

    def self_attention(self) -> SelfAttention:
        return self._attention(SelfAttention, self._product())

    def _product(self) -> DotProduct:
        kind, widths = self.hparams.self_attention_type, self._head_widths()
        if kind == "dot_product_relative":
            if not (reach := self.hparams.max_relative_position):
                raise UserError("Relative attention needs max_relative_position. Try 20.")
            return RelativeDotProduct(reach, *widths, self.initializer)
        if kind == "dot_product_rotary":
            if widths[0] % 2:
                raise UserError(
                    f"Rotary attention needs heads of even width, not {widths[0]}. Change "
                    "num_heads or hidden_size."
                )
            return RotaryDotProduct()
        return DotProduct()

    def encoder_attention(self) -> Attention:
        return self._attention(Attention, None)

    def _attention(self, cls: type[Attention], product: DotProduct | None) -> Any:
        heads, dropout = self.hparams.num_heads, self.hparams.attention_dropout
        return cls(self.depth, heads, *self._head_widths(), dropout, self.initializer, product)

    def _head_widths(self) -> tuple[int, int]:
        hparams, heads = self.hparams, self.hparams.num_heads
        keys = hparams.attention_key_channels or self.depth
        values = hparams.attention_value_channels or self.depth
        if keys % heads or values % heads:
            raise UserError(
                f"num_heads={heads} does not divide the {keys if keys % heads else values} "
                "channels of attention. Change num_heads or hidden_size."
            )
        return keys // heads, values // heads

    def _stack(self, name: str, count: int, has_encoder: bool) -> TransformerStack:
        layers = [
            TransformerLayer(
                self._sublayer(self.self_attention(), "self_attention"),
                self._sublayer(self.encoder_attention(), "encoder_attention")
                if has_encoder
                else None,
                self._sublayer(self.feed_forward(), "feed_forward"),
                f"layer_{i}",
            )
            for i in range(count or self.hparams.num_hidden_layers)
        ]
        final = self._processing(self.hparams.layer_preprocess_sequence, "final")
        return TransformerStack(self.hparams.layer_prepostprocess_dropout, layers, final, name)

    def _sublayer(self, inner: Layer, name: str) -> Sublayer:
        before = self._processing(self.hparams.layer_preprocess_sequence, "before")
        after = self._processing(self.hparams.layer_postprocess_sequence, "after")
        return Sublayer(before, inner, after, name)

    def _processing(self, letters: str, name: str) -> Processing:
        return Processing(letters, self.norm, self.hparams.layer_prepostprocess_dropout, name)
