"""One update of the weights, compiled."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.optimizers.optimizer import Gradients, Optimizer
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.execution import Execution
from t2t_lite.training.gradients import Differentiator, Sums, total
from t2t_lite.training.loss_scale import LossScale

__all__: list[str] = []


class Outcome(NamedTuple):
    """What an update found. If it is not finite, the weights were left as they were."""

    loss: float  # The mean per target.
    targets: int
    gradient_norm: float  # Before clipping.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.gradient_norm)


class TrainStep:
    """Sums gradients over batches, divides by their targets, clips, and applies them.

    Attributes:
        slots: The optimizer's state, by its stored names.
    """

    def __init__(self, model: T2TModel, seed: int, execution: Execution | None = None) -> None:
        self._differentiate = Differentiator(model, seed, execution or Execution())
        self._weights, self.replicas = self._differentiate.weights, self._differentiate.replicas
        self.loss_scale = LossScale(model.compute_dtype)
        hparams = model.hparams
        self._clip_norm, self._weight_decay = hparams.clip_grad_norm, hparams.weight_decay
        cls = registry.OPTIMIZERS[hparams.optimizer]
        shares = _shares(self._weights, self.replicas.count if cls.is_separable else 1)
        optimizers = [cls(hparams, share) for share in shares]
        self.slots = {name: slot for o in optimizers for name, slot in o.slots.items()}
        self._average = tf.function(self._means, autograph=False)
        self._updates = [_compiled_update(optimizer) for optimizer in optimizers]

    def __call__(self, batches: Sequence[Batch], learning_rate: float, step: int) -> Outcome:
        outcome, gradients = self.gradients(batches, step)
        if outcome.is_finite:
            self.replicas.map(lambda update: update(gradients, learning_rate, step), self._updates)
            self.loss_scale.note_success(step)
        return outcome

    def gradients(self, batches: Sequence[Batch], step: int) -> tuple[Outcome, Gradients]:
        """What the optimizer gets. Batches that overflow float16 are tried again, not skipped."""
        while True:
            scale = self.loss_scale.value
            sums = self._differentiate(batches, step, scale)
            loss, targets, norm, gradients = self._average(sums, tf.constant(scale, tf.float32))
            outcome = Outcome(float(loss), int(targets), float(norm))
            if outcome.is_finite or not math.isfinite(outcome.loss) or not self.loss_scale.lower():
                return outcome, gradients

    def _means(self, parts: list[Sums], loss_scale: tf.Tensor) -> tuple:
        sums = total(parts)
        loss, divisor = sums.loss / sums.terms, sums.terms * loss_scale
        gradients = {name: summed / divisor for name, summed in sums.gradients.items()}
        if self._weight_decay:  # T2T's: a term of the loss, on everything but biases.
            for name, weight in self._weights.items():
                if not name.endswith("bias"):
                    loss += self._weight_decay * tf.nn.l2_loss(weight)
                    gradients[name] += self._weight_decay * weight
        norm = tf.linalg.global_norm(list(gradients.values()))
        if self._clip_norm:
            factor = self._clip_norm / tf.maximum(norm, self._clip_norm)
            gradients = {name: gradient * factor for name, gradient in gradients.items()}
        return loss, sums.targets, norm, gradients


def _compiled_update(optimizer: Optimizer) -> Callable[[Gradients, float, int], None]:
    shapes = {name: tf.TensorSpec(weight.shape) for name, weight in optimizer.weights.items()}
    signature = [shapes, tf.TensorSpec([]), tf.TensorSpec([], tf.int64)]
    apply = tf.function(optimizer.apply, input_signature=signature, autograph=False)
    graph = apply.get_concrete_function()
    return lambda gradients, learning_rate, step: graph(
        {name: gradients[name] for name in shapes}, np.float32(learning_rate), np.int64(step)
    )


def _shares(weights: dict[str, tf.Variable], count: int) -> list[dict[str, tf.Variable]]:
    """The weights in up to `count` groups that are about equally much work to update."""
    names = sorted(weights, key=lambda name: (len(weights[name].shape), *weights[name].shape))
    return [{n: weights[n] for n in names[i::count]} for i in range(min(count, len(names)))]
