"""Sequences of ids from a vocabulary."""

import keras
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers import switches
from t2t_lite.layers.dense import Embedding
from t2t_lite.layers.dropout import IdDropout
from t2t_lite.layers.rows import PackedRows
from t2t_lite.modalities import cross_entropy
from t2t_lite.modalities.modality import Features, Modality

__all__ = ["SymbolModality"]


@registry.register_modality("symbol:default")
class SymbolModality(Modality):
    """Embeds ids `[batch, length]`. Id 0 is padding, and embeds as zeros."""

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        is_target = feature.is_target
        self.dropout = IdDropout(hparams.symbol_dropout) if hparams.symbol_dropout else None
        self._scale = self.depth**0.5 if hparams.multiply_embedding_mode == "sqrt_depth" else 1.0
        self.embedding = self._table("embedding")
        is_tied = not is_target or hparams.shared_embedding_and_softmax_weights
        self.softmax = self.embedding if is_tied else self._table("softmax")
        if is_target:
            self.start_id = max(hparams.decoder_start_id, 0)
            self._starts_from_zeros = hparams.decoder_start_id < 0
            self._output_scale = self.depth**-0.5 if hparams.softmax_scaled else 1.0
            self.bias = None
            if hparams.softmax_bias:
                self.bias = self.add_weight(
                    (self.vocab_size,), "zeros", name="bias", autocast=False
                )

    @property
    def _is_plain(self) -> bool:
        """Whether no subclass has changed what the shortcut to the loss stands for."""
        return (type(self).top, type(self).loss) == (SymbolModality.top, SymbolModality.loss)

    def _table(self, name: str) -> Embedding:
        initializer = keras.initializers.RandomNormal(stddev=self.depth**-0.5)
        return Embedding(self.vocab_size, self.depth, initializer, name)

    def bottom(self, data: tf.Tensor) -> tf.Tensor:
        data = data if self.dropout is None else self.dropout(data)
        factors = tf.cast(tf.not_equal(data, 0), self.compute_dtype) * self._scale
        return self.embedding(data) * factors[..., None]

    def previous_bottom(self, data: tf.Tensor) -> tf.Tensor:
        """The first target follows a vector of zeros, or that of `decoder_start_id`."""
        return self.bottom(data) if self._starts_from_zeros else self.embedding(data) * self._scale

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        logits = self.softmax.logits(body_output * self._output_scale)
        return logits if self.bias is None else logits + self.bias

    def _fused_loss(
        self, body_output: tf.Tensor, targets: tf.Tensor, smoothing: float, consistency: float
    ) -> tuple[tf.Tensor, tf.Tensor] | None:
        if self.bias is not None or switches.fixed_shapes or not self._is_plain:
            return None
        body_output, targets = cross_entropy.match_lengths(body_output, targets)
        mask = self.mask(targets)
        hidden, labels = PackedRows(mask).pack(body_output), tf.boolean_mask(targets, mask)
        table = tf.convert_to_tensor(self.softmax.table)
        total = cross_entropy.fused_cross_entropy(
            hidden * self._output_scale, table, labels, smoothing, consistency
        )
        return total, tf.cast(tf.size(labels), tf.float32)
