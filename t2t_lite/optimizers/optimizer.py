"""What every optimizer offers."""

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
        hparams: The model's.
        weights: The float32 variables to train, by their stored names.
    """

    #: Whether each weight's update needs its own gradient alone, so that cores can share the work.
    #: Each then makes an optimizer for its share, so every slot must be named after its weight.
    is_separable = False
    #: Where the automatic settings start from, for a width of 128. None if it finds its own.
    usual_rate: float | None = 0.004
    #: What T2T's `legacy` schedule is multiplied by: this for steps of Adam's size, and else 1.
    _legacy_factor = 0.002

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        self.weights = dict(weights)
        self.slots: dict[str, tf.Variable] = {}

    def add_slots(
        self, kind: str, weights: Mapping[str, tf.Variable], reshaped: Callable = tuple
    ) -> dict[str, tf.Variable]:
        """Zeros in the shape of each weight or that `reshaped`, on its device, as `NAME/kind`."""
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
    """One that has the step run the model a second time, before some of its updates."""

    def is_measured_at(self, step: int) -> bool:
        raise NotImplementedError

    def measure(self, model: T2TModel, batch: Features) -> Any:
        """Tensors for a replica's part of a batch. It is traced before `apply` is."""
        raise NotImplementedError

    def take(self, measured: list, step: int) -> None:
        """Gets those of all parts of the step's batches."""
        raise NotImplementedError
