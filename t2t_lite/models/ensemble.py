"""Several trained models as one, whose probability for each id is the mean of theirs."""

import math
from collections.abc import Sequence

import tensorflow as tf

from t2t_lite.decoding.search import State
from t2t_lite.layers.base import Layer
from t2t_lite.modalities.modality import Features
from t2t_lite.models.t2t_model import Losses, T2TModel

__all__: list[str] = []


class Ensemble(T2TModel):
    """For decoding and scoring. It has the first member's limits and defaults."""

    def __init__(self, members: Sequence[T2TModel]) -> None:
        Layer.__init__(self, "ensemble")  # It makes no modalities of its own.
        self.autocast, self.members, first = False, list(members), members[0]
        for name in ("hparams", "problem_hparams", "input_modality", "target_modality"):
            setattr(self, name, getattr(first, name))
        self._prepends, self.dtype_policy = first._prepends, first.dtype_policy

    def call(
        self, features: Features, training: bool = False, logits_for: str = "all"
    ) -> tuple[tf.Tensor, Losses]:
        return self._mean([member(features)[0] for member in self.members]), {}

    def start_decoding(self, features: Features) -> State:
        return _joined([member.start_decoding(features) for member in self.members])

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        steps = [
            member.decode_step(ids, position, State(shared, beams))
            for member, shared, beams in zip(self.members, *state, strict=True)
        ]
        return self._mean([logits for logits, _ in steps]), _joined([own for _, own in steps])

    def _mean(self, logits: list[tf.Tensor]) -> tf.Tensor:
        if self.target_modality.feature.step_shape:  # They are numbers.
            return tf.add_n(logits) / len(logits)
        return tf.reduce_logsumexp(tf.nn.log_softmax(tf.stack(logits)), 0) - math.log(len(logits))


def _joined(states: list[State]) -> State:
    return State([state.shared for state in states], [state.beams for state in states])
