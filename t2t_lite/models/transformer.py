"""The Transformer (Vaswani et al., 2017), as T2T computes it."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.decoding.search import State
from t2t_lite.hparams import HParams
from t2t_lite.layers import switches
from t2t_lite.layers.attention import AttentionContext, causal_bias, padding_bias, segment_bias
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.kv_cache import KVCache, empty_buffers
from t2t_lite.layers.rows import DenseRows, PackedRows, Rows, row_multiple
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.models.transformer_parts import TransformerParts

__all__ = ["Transformer", "TransformerEncoder"]


@graph_safe
class _TransformerBase(T2TModel):
    """The encoder, which the two models below share."""

    _parts_class = TransformerParts
    _may_encode = True

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self._parts = self._parts_class(hparams)
        self._has_encoder = problem_hparams.has_inputs and self._may_encode
        if self._has_encoder:
            self.target_space = self._parts.target_space(problem_hparams.target_space_id)
            self.encoder = self._parts.encoder()

    def _encode(self, features: Features) -> tuple[tf.Tensor, PackedRows, tf.Tensor]:
        """Returns the encoder output `[rows, depth]`, its layout and the cross-attention bias."""
        x, mask = features["inputs"], features["inputs_mask"]
        if self.target_space is not None:
            x += self.target_space(tf.constant(self.problem_hparams.target_space_id))
        rows, bias = PackedRows(mask, row_multiple(x.dtype)), padding_bias(mask, x.dtype)
        self_bias = bias
        if (segments := features.get("inputs_segmentation")) is not None:
            self_bias = segment_bias(segments, segments, x.dtype)
            bias = segment_bias(features["targets_segmentation"], segments, x.dtype)
        x = self.encoder.positions.add_to(x, positions=features.get("inputs_position"))
        contexts = [AttentionContext(rows, self_bias) for _ in self.encoder.layers]
        return self.encoder(rows.pack(x), self_contexts=contexts), rows, bias


@registry.register_model
@graph_safe
class Transformer(_TransformerBase):
    """The encoder-decoder Transformer. For a problem without inputs, it is decoder-only."""

    abilities = Abilities(takes_packed=True, ignores_padding=True, any_width=())

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self.decoder = self._parts.decoder(self._has_encoder)

    def body(self, features: Features) -> tf.Tensor:
        x = self.decoder.positions.add_to(
            features["targets"], positions=features.get("targets_position")
        )
        rows = PackedRows(features["targets_mask"], row_multiple(x.dtype))
        bias = causal_bias(tf.shape(x)[1], x.dtype)
        if (segments := features.get("targets_segmentation")) is not None:
            bias = tf.minimum(bias, segment_bias(segments, segments, x.dtype))
        contexts = [AttentionContext(rows, bias) for _ in self.decoder.layers]
        cross = _cross_contexts(rows, self._memory(features))
        return rows.unpack(self.decoder(rows.pack(x), self_contexts=contexts, cross_contexts=cross))

    def _memory(self, features: Features) -> list[tuple[tf.Tensor, ...]]:
        """Runs the encoder, and returns the bias, keys and values of each cross-attention."""
        if not self._has_encoder:
            return []
        encoded, rows, bias = self._encode(features)
        attentions = [layer.encoder_attention for layer in self.decoder.layers]
        return [(bias, *each.inner.keys_and_values(encoded, rows)) for each in attentions if each]

    def start_decoding(self, features: Features) -> State:
        batch = tf.shape(next(iter(features.values())))[0]
        buffers = [empty_buffers(each.self_attention.inner, batch) for each in self.decoder.layers]
        no_slots = tf.zeros([batch, 0], self.compute_dtype)
        return State(shared=(self._memory(self.bottom(features)), buffers), beams=no_slots)

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        """Decodes one token with the KV cache. A row's beams act as its queries, and share it."""
        beams, (memory, buffers) = ids.shape[1], state.shared
        x = self.target_modality.previous_bottom(tf.reshape(ids, [-1, 1]))
        x = self.decoder.positions.add_to(x, position)
        cache = KVCache(state.beams, position, beams)
        contexts = [cache.context(each) for each in buffers]
        cross = _cross_contexts(DenseRows(beams), memory)
        with switches.few_rows.on():
            output = self.decoder(x[:, 0], self_contexts=contexts, cross_contexts=cross)
            logits = self.top(tf.reshape(output, [-1, beams, output.shape[1]]), {})
        return logits, State((memory, [(each.keys, each.values) for each in contexts]), cache.bias)


@registry.register_model
@graph_safe
class TransformerEncoder(_TransformerBase):
    """The encoder-only Transformer, for classification and regression."""

    abilities = Abilities(writes=("one", "steps"), needs_inputs=True, any_width=())

    def body(self, features: Features) -> tf.Tensor:
        encoded, rows, _ = self._encode(features)
        return rows.unpack(encoded)


def _cross_contexts(queries: Rows, memory: list[tuple[tf.Tensor, ...]]) -> list[AttentionContext]:
    return [AttentionContext(queries, bias, keys, values) for bias, keys, values in memory]
