"""A Transformer that can copy tokens from its input (See et al., 2017).

It has no weights beyond the Transformer's. The output layer's probability of padding, which is
never a target, serves as the probability of copying. The pointer is the first head of the last
cross-attention. With c, the pointer's weight on the inputs that equal y:

    p(y) = softmax(y) + softmax(padding) * c
"""

from typing import Any

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids
from t2t_lite.decoding.search import State
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers import side_outputs
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.modalities.modality import Features
from t2t_lite.modalities.symbol import SymbolModality
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.objective import Losses
from t2t_lite.models.transformer import Transformer
from t2t_lite.special_tokens import PAD_ID

_FLOOR = 1e-20


@registry.register_model
@graph_safe
class PointerGenerator(Transformer):
    """The Transformer with a copy mechanism. Both sides must share one vocabulary."""

    abilities = Abilities(
        writes=("text",), needs_inputs=True, takes_packed=True, ignores_padding=True, any_width=()
    )

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        modality: Any = self.target_modality
        is_plain = type(modality) is SymbolModality and modality.bias is None
        if not (is_plain and shares_ids(problem_hparams)) or self.prepends_inputs:
            raise UserError(
                "pointer_generator needs one vocabulary for both sides, their default modality, "
                "and no softmax_bias or prepend_mode. Use --model=transformer."
            )

    def call(
        self, features: Features, training: bool = False, logits_for: str = "all"
    ) -> tuple[tf.Tensor | None, Losses]:
        with side_outputs.collect() as side:
            logits, losses = super().call(features, training, logits_for)
        if losses:
            share_of_label = 1 - self.hparams.label_smoothing if training else 1
            losses["training"] -= share_of_label * losses.pop("copying")
        if logits is not None:
            pointer = _pointer(side)[:, -tf.shape(logits)[1] :]
            logits = _mix(logits, pointer, features["inputs"])
        return logits, losses

    def bottom(self, features: Features) -> dict[str, Any]:
        ids = {f"{side}_ids": features[side] for side in ("inputs", "targets") if side in features}
        return super().bottom(features) | ids

    def body(self, features: Features) -> tuple[tf.Tensor, Losses]:
        """Also returns what copying takes off the cross-entropy, which can thus stay fused."""
        with side_outputs.collect() as side:
            output = super().body(features)
        modality: Any = self.target_modality
        targets, mask = features["targets_ids"], tf.cast(features["targets_mask"], tf.float32)
        is_target = tf.cast(targets[:, :, None] == features["inputs_ids"][:, None], tf.float32)
        weight = tf.reduce_sum(_pointer(side) * is_target, 2)
        rows = modality.softmax(tf.constant(PAD_ID)) - modality.softmax(targets)
        lead = tf.reduce_sum(tf.cast(output * rows, tf.float32), 2) * modality.softmax_multiplier
        gains = tf.nn.softplus(lead + tf.math.log(weight + _FLOOR)) * mask
        mean = tf.reduce_sum(gains) / tf.maximum(tf.reduce_sum(mask), 1)
        return output, {"copying": mean * self.problem_hparams.loss_multiplier}

    def start_decoding(self, features: Features) -> State:
        shared, beams = super().start_decoding(features)
        return State((shared, features["inputs"]), beams)

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        shared, inputs = state.shared
        with side_outputs.collect() as side:
            logits, (shared, beams) = super().decode_step(ids, position, State(shared, state.beams))
        return _mix(logits, _pointer(side), inputs), State((shared, inputs), beams)


def _pointer(side: side_outputs.SideOutputs) -> tf.Tensor:
    """`[batch, targets, inputs]`"""
    return tf.cast(side.attention[-1][:, 0], tf.float32)


def _mix(logits: tf.Tensor, pointer: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
    """Moves the probability of padding to the input ids, and returns log-probabilities."""
    probs, (batch, length, size) = tf.nn.softmax(logits), tf.unstack(tf.shape(logits))
    rows = tf.reshape(tf.range(batch * length), [batch, length, 1])
    copied = tf.math.unsorted_segment_sum(
        pointer * probs[:, :, PAD_ID, None], rows * size + inputs[:, None], tf.size(probs)
    )
    generated = probs * tf.one_hot(PAD_ID, size, 0.0, 1.0)
    mixed = tf.math.log(generated + tf.reshape(copied, tf.shape(probs)) + _FLOOR)
    return tf.ensure_shape(mixed, logits.shape)
