"""`Optimizer`, the base class of all optimizers."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from t2t_lite.hparams import HParams
from t2t_lite.modalities.modality import Features
from t2t_lite.models.t2t_model import T2TModel

__all__ = ["Optimizer"]

Gradients = Mapping[str, tf.Tensor]


class Optimizer:
    """Updates weights inside the compiled step. All its state is in `slots`, and so is saved.

    Args:
        weights: The float32 variables to train, by their checkpoint names.
    """

    #: Whether each weight's update needs its own gradient alone, so that cores can share the work.
    #: Each then makes an optimizer for its shard, so every slot must be named after its weight.
    is_separable = False
    #: The automatic settings' learning rate for a width of 128. None if it tunes its own.
    usual_rate: float | None = 0.004
    #: The multiplier of T2T's `legacy` schedule: 0.002 for Adam-sized updates, and otherwise 1.
    legacy_factor = 0.002

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        self.weights = dict(weights)
        self.slots: dict[str, tf.Variable] = {}

    def add_slots(
        self, kind: str, weights: Mapping[str, tf.Variable], reshaped: Callable = tuple
    ) -> dict[str, tf.Variable]:
        """Creates a zero slot `NAME/kind` on each weight's device, in its shape or `reshaped`."""
        slots = {}
        for name, weight in weights.items():
            with tf.device(weight.device):
                slots[name] = tf.Variable(tf.zeros(reshaped(tuple(weight.shape))), trainable=False)
            self.slots[f"{name}/{kind}"] = slots[name]
        return slots

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        """Makes one update. The gradients are dense, summed and clipped; `step` counts from 0."""
        raise NotImplementedError


class MeasuringOptimizer(Optimizer):
    """An optimizer, such as K-FAC, that needs an extra pass of the model before some updates."""

    def is_measured_at(self, step: int) -> bool:
        raise NotImplementedError

    def measure(self, model: T2TModel, batch: Features) -> Any:
        """Returns statistics of one replica's micro-batch. It is traced before `apply` is."""
        raise NotImplementedError

    def take(self, measured: list, step: int) -> None:
        """Receives the statistics of all micro-batches of a step."""
        raise NotImplementedError
