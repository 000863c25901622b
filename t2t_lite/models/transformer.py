"""The Transformer (Vaswani et al., 2017), as T2T computes it."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.decoding.search import State
from t2t_lite.hparams import HParams
from t2t_lite.layers import switches
from t2t_lite.layers.attention import AttentionContext, causal_bias, padding_bias, segment_bias
from t2t_lite.layers.cache import KVCache, empty_buffers
from t2t_lite.layers.rows import DenseRows, PackedRows, Rows, row_multiple
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.models.transformer_parts import TransformerParts

__all__ = ["Transformer", "TransformerEncoder"]


class _WithEncoder(T2TModel):
    """What the two models below have in common."""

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
        """The encoder's output `[rows, depth]`, its layout, and the decoder's bias towards it."""
        x, mask = features["inputs"], features["inputs_mask"]
        if self.target_space is not None:
            x += self.target_space(tf.constant(self.problem_hparams.target_space_id))
        rows, bias = PackedRows(mask, row_multiple(x.dtype)), padding_bias(mask, x.dtype)
        own = bias
        if (segments := features.get("inputs_segmentation")) is not None:
            own = segment_bias(segments, segments, x.dtype)
            bias = segment_bias(features["targets_segmentation"], segments, x.dtype)
        x = self.encoder.positions.added(x, places=features.get("inputs_position"))
        views = [AttentionContext(rows, own) for _ in self.encoder.layers]
        return self.encoder(rows.pack(x), own=views), rows, bias


@registry.register_model
class Transformer(_WithEncoder):
    """An encoder and a decoder; for a problem without inputs, the decoder alone."""

    abilities = Abilities(takes_packed=True, any_width=())

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self.decoder = self._parts.decoder(self._has_encoder)

    def body(self, features: Features) -> tf.Tensor:
        x = self.decoder.positions.added(
            features["targets"], places=features.get("targets_position")
        )
        rows = PackedRows(features["targets_mask"], row_multiple(x.dtype))
        bias = causal_bias(tf.shape(x)[1], x.dtype)
        if (segments := features.get("targets_segmentation")) is not None:
            bias = tf.minimum(bias, segment_bias(segments, segments, x.dtype))
        own = [AttentionContext(rows, bias) for _ in self.decoder.layers]
        encoder = _views(rows, self._memory(features))
        return rows.unpack(self.decoder(rows.pack(x), own=own, encoder=encoder))

    def _memory(self, features: Features) -> list[tuple[tf.Tensor, ...]]:
        """For each decoder layer, the bias, keys and values of the encoder's output."""
        if not self._has_encoder:
            return []
        encoded, rows, bias = self._encode(features)
        attentions = [layer.encoder_attention for layer in self.decoder.layers]
        return [(bias, *each.inner.keys_and_values(encoded, rows)) for each in attentions if each]

    def start_decoding(self, features: Features) -> State:
        batch = tf.shape(next(iter(features.values())))[0]
        own = [empty_buffers(layer.self_attention.inner, batch) for layer in self.decoder.layers]
        no_slots = tf.zeros([batch, 0], self.compute_dtype)
        return State(shared=(self._memory(self.bottom(features)), own), beams=no_slots)

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        """The beams of a row act as its query positions, so they share all keys and values."""
        width, (memory, buffers) = ids.shape[1], state.shared
        x = self.target_modality.previous_bottom(tf.reshape(ids, [-1, 1]))
        x = self.decoder.positions.added(x, position)
        slots = KVCache(state.beams, position, width)
        own, encoder = list(map(slots.view, buffers)), _views(DenseRows(width), memory)
        with switches.few_rows.on():
            output = self.decoder(x[:, 0], own=own, encoder=encoder)  # [batch * beams, depth]
            logits = self.top(tf.reshape(output, [-1, width, output.shape[1]]), {})
        return logits, State((memory, [(view.keys, view.values) for view in own]), slots.bias)


@registry.register_model
class TransformerEncoder(_WithEncoder):
    """The encoder alone, for classes and numbers."""

    abilities = Abilities(writes=("one", "steps"), needs_inputs=True, any_width=())

    def body(self, features: Features) -> tf.Tensor:
        encoded, rows, _ = self._encode(features)
        return rows.unpack(encoded)


def _views(queries: Rows, memory: list[tuple[tf.Tensor, ...]]) -> list[AttentionContext]:
    return [AttentionContext(queries, bias, keys, values) for bias, keys, values in memory]
