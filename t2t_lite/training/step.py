"""One update of the weights, compiled."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.models.building import traced_by_structure
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.optimizers.from_keras import optimizer_class
from t2t_lite.optimizers.moving_averages import MovingAverages
from t2t_lite.optimizers.optimizer import Gradients, MeasuringOptimizer, Optimizer
from t2t_lite.optimizers.weight_average import WeightAverage
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.distribution.placement import Placement
from t2t_lite.training.execution import Execution
from t2t_lite.training.gradients import Differentiator, Sums
from t2t_lite.training.loss_scale import LossScale
from t2t_lite.training.passes import Passes

__all__: list[str] = []


class Outcome(NamedTuple):
    """What an update found. If it is not finite, the weights were left as they were."""

    loss: float  # The mean per target.
    targets: int
    gradient_norm: float  # Before clipping.
    loads: dict[str, np.ndarray]  # For each layer of experts, the rows that each got.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.gradient_norm)


class TrainStep:
    """Sums gradients over batches, devices and workers, divides by their targets, clips, applies.

    Attributes:
        slots: The optimizer's state, by its stored names.
        statistics: The weights that it changes although they are not trained, likewise.
    """

    def __init__(
        self,
        model: T2TModel,
        seed: int,
        execution: Execution | None = None,
        where: Placement | None = None,
        loss_scale: float = 1.0,
    ) -> None:
        self._where = where = where or Placement()
        execution = execution or Execution()
        self._passes = Passes(model, seed, execution.replicas, where)
        self._differentiate = Differentiator(self._passes, execution)
        self._weights, self.replicas = self._differentiate.weights, self._passes.replicas
        self.loss_scale = LossScale(model.compute_dtype, loss_scale)
        hparams = model.hparams
        self._clip_norm, self._weight_decay = hparams.clip_grad_norm, hparams.weight_decay
        cls = optimizer_class(hparams.optimizer)
        is_shared = cls.is_separable and len(where.devices) == 1
        self.statistics = {name: weight.value for name, weight in self._passes.statistics.items()}
        with where.strategy.scope():
            shares = _shares(self._weights, self.replicas.count if is_shared else 1)
            optimizers = [cls(hparams, share) for share in shares]
            if self.statistics:
                optimizers.append(MovingAverages(hparams, self.statistics))
            changing = self._weights | self.statistics
            self._followers = [WeightAverage(hparams, changing)] if hparams.average_decay else []
        self._measure = self._compiled_measuring(optimizers[0])
        self.slots = {
            n: slot for o in [*optimizers, *self._followers] for n, slot in o.slots.items()
        }
        self._mean = traced_by_structure(self._means_on_each_copy)
        self._stages = [list(map(self._compiled_update, x)) for x in (optimizers, self._followers)]
        self._updating = threading.Lock()  # Asynchronous workers take turns at the optimizer.

    def __call__(self, batches: Sequence[Batch], learning_rate: float, step: int) -> Outcome:
        outcome, gradients = self.gradients(batches, step)
        if outcome.is_finite:
            self._measure(batches, step)
            with self._updating:
                for updates in self._stages:
                    self.replicas.map(lambda apply: apply(gradients, learning_rate, step), updates)
                self.loss_scale.note_success(step)
        return outcome

    def swap_averages(self) -> None:
        """Exchanges the trained weights with their averages, if it keeps any."""
        for follower in self._followers:
            follower.swap()

    def gradients(self, batches: Sequence[Batch], step: int) -> tuple[Outcome, list[Gradients]]:
        """What each local copy of the weights gets. A batch that overflows is tried again."""
        while True:
            scale = self.loss_scale.value
            sums = self._differentiate(batches, step, scale)
            loss, targets, norm, loads, gradients = self._mean(sums, tf.constant(scale))
            loads = {layer: counts.numpy() for layer, counts in loads.items()}
            outcome = Outcome(float(loss), int(targets), float(norm), loads)
            if outcome.is_finite or not math.isfinite(outcome.loss) or not self.loss_scale.lower():
                return outcome, gradients

    def _means_on_each_copy(self, parts: list[list[Sums]], loss_scale: tf.Tensor) -> tuple:
        totals = [self._differentiate.total(own, copy) for copy, own in enumerate(parts)]
        means = self._where.on_each_copy(self._means, totals, loss_scale)
        return *means[0][:-1], [gradients for *_, gradients in means]

    def _means(self, sums: Sums, loss_scale: tf.Tensor) -> tuple:
        if self._where.is_mirrored:
            sums = tf.distribute.get_replica_context().all_reduce("SUM", sums)
        loss, divisor = sums.loss / sums.terms, sums.terms * loss_scale
        gradients, halved_squares, decayed = {}, [], []
        for name, weight in self._weights.items():
            with tf.device(weight.device):
                gradients[name] = sums.gradients[name] * (1 / divisor)
                if self._weight_decay and not name.endswith("bias"):  # T2T's: a term of the loss.
                    decayed.append(tf.nn.l2_loss(weight))
                    gradients[name] += self._weight_decay * weight
                halved_squares.append(tf.nn.l2_loss(gradients[name]))
        loss += self._weight_decay * tf.reduce_sum(decayed)
        norm = tf.sqrt(2 * tf.add_n(halved_squares))
        if self._clip_norm:
            factor = self._clip_norm / tf.maximum(norm, self._clip_norm)
            for name, weight in self._weights.items():
                with tf.device(weight.device):
                    gradients[name] *= factor
        statistics = {name: total / sums.terms for name, total in sums.statistics.items()}
        return loss, sums.targets, norm, sums.loads, gradients | statistics

    def _compiled_measuring(self, optimizer: Optimizer) -> Callable[[Sequence[Batch], int], None]:
        if not isinstance(optimizer, MeasuringOptimizer):
            return lambda batches, step: None
        passes = self._passes
        if len(self._where.devices) > 1 or self._where.cluster.tasks:
            raise UserError(
                f"The optimizer {passes.model.hparams.optimizer} works on one device of one "
                "machine. Use one, or choose another optimizer."
            )
        graphs = passes.compile(lambda place, batch: optimizer.measure(passes.model, batch))

        def measure(batches: Sequence[Batch], step: int) -> None:
            if optimizer.is_measured_at(step):
                turns = passes.within_memory(
                    lambda: list(passes.turns(graphs, batches, step)), batches
                )
                optimizer.take([part for turn in turns for part in turn], step)

        return measure

    def _compiled_update(
        self, optimizer: Optimizer
    ) -> Callable[[list[Gradients], float, int], None]:
        def apply(gradients: list[Gradients], learning_rate: tf.Tensor, step: tf.Tensor) -> None:
            self._where.on_each_copy(optimizer.apply, gradients, learning_rate, step)

        shapes = {name: tf.TensorSpec(weight.shape) for name, weight in optimizer.weights.items()}
        signature = [shapes] * self._where.copies, tf.TensorSpec([]), tf.TensorSpec([], tf.int64)
        graph = tf.function(
            apply, input_signature=signature, autograph=False
        ).get_concrete_function()
        return lambda gradients, learning_rate, step: graph(
            [{name: own[name] for name in shapes} for own in gradients],
            np.float32(learning_rate),
            np.int64(step),
        )


def _shares(weights: dict[str, tf.Variable], count: int) -> list[dict[str, tf.Variable]]:
    """The weights in up to `count` groups that are about equally much work to update."""
    names = sorted(weights, key=lambda name: (len(weights[name].shape), *weights[name].shape))
    return [{n: weights[n] for n in names[i::count]} for i in range(min(count, len(names)))]
