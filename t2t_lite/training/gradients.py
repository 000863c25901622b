"""The gradient of a step's batches, summed over replicas and micro-batches."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers import dropout, switches
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.layers.transformer import TransformerStack
from t2t_lite.models.building import compiled, is_all_ours
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.execution import Execution

__all__: list[str] = []

_log = logging.getLogger(__name__)


class Sums(NamedTuple):
    """Sums over some batches. The loss and its gradients are to be divided by `terms`."""

    loss: tf.Tensor
    terms: tf.Tensor  # The targets, and the inputs too where the model predicts those.
    targets: tf.Tensor
    gradients: dict[str, tf.Tensor]


def total(parts: list[Sums]) -> Sums:
    return tf.nest.map_structure(lambda *terms: tf.add_n(terms), *parts)


class Differentiator:
    """Deals each batch out over the replicas, in as many turns as their memory needs.

    All randomness is a function of the seed, the step and the part's place within the step.

    Attributes:
        weights: The variables to train, by their stored names.
    """

    def __init__(self, model: T2TModel, seed: int, execution: Execution) -> None:
        self._model, self._seed, self._execution = model, seed, execution
        self.weights = {n: w.value for n, w in named_weights(model).items() if w.trainable}
        # The state of each Keras `SeedGenerator` is among the variables, but not the weights.
        saved = {id(weight) for weight in model.weights}
        self._seed_states = [v for v in model.variables if id(v) not in saved]
        # Replicas would race to write any state other than the weights.
        has_state = self._seed_states or (not is_all_ours(model) and model.non_trainable_weights)
        self.replicas = Replicas(1 if has_state else execution.replicas)
        self._turns = 1
        if execution.recompute_activations and not _has_a_stack(model):
            raise UserError("--recompute_activations acts on Transformer layers only. Drop it.")

        batch = dict.fromkeys(model.problem_hparams.modality, tf.TensorSpec([None, None], tf.int32))
        signature = batch, tf.TensorSpec([2], tf.int64), tf.TensorSpec([])
        self._graph = compiled(model, self._sums, *signature, xla=execution.xla_compile)
        self._add = tf.function(total, autograph=False)

    def __call__(self, batches: Sequence[Batch], step: int, loss_scale: float) -> list[Sums]:
        """Sums that are yet to be added up. Their gradients are `loss_scale` times too large."""
        while True:
            try:
                return self._in_turns(batches, step, np.float32(loss_scale))
            except tf.errors.ResourceExhaustedError:
                self._halve(batches)

    def _in_turns(self, batches: Sequence[Batch], step: int, loss_scale: np.float32) -> list[Sums]:
        def differentiate(numbered: tuple[int, Batch]) -> Sums:
            key = np.random.SeedSequence([self._seed, step, numbered[0]]).generate_state(2)
            return self._graph(numbered[1], key.astype(np.int64), loss_scale)

        count = self.replicas.count
        sums: list[Sums] = []
        for place, batch in enumerate(batches):
            parts = list(enumerate(dealt(batch, count * self._turns), place * count * self._turns))
            for start in range(0, len(parts), count):
                sums = [self._add(sums)] if len(sums) > 1 else sums
                sums += self.replicas.map(differentiate, parts[start : start + count])
        return sums

    def _halve(self, batches: Sequence[Batch]) -> None:
        if self.replicas.count * self._turns >= max(len(batch["targets"]) for batch in batches):
            longest = max(rows.shape[1] for batch in batches for rows in batch.values())
            raise UserError(
                f"One example of {longest:,} tokens does not fit in memory. Add "
                "--recompute_activations, lower max_length, or choose a smaller model."
            ) from None
        self._turns *= 2
        _log.warning(
            "Out of memory. From now on each batch is computed in %d parts, to the same update.",
            self._turns,
        )

    def _sums(self, batch: Batch, key: tf.Tensor, loss_scale: tf.Tensor) -> Sums:
        targets, terms = self._model._count_targets(batch)
        with (
            dropout.keyed(key),
            switches.fixed_shapes.on(self._execution.xla_compile),
            switches.recomputing.on(self._execution.recompute_activations),
        ):
            for state in self._seed_states:
                state.assign(tf.cast(dropout.next_key() % 2**30, state.dtype))
            with tf.GradientTape() as tape:
                _, losses = self._model(batch, training=True, logits_for="none")
                means = [*losses.values(), *self._model.losses]  # The latter are Keras's own.
                loss = tf.add_n([tf.cast(mean, tf.float32) for mean in means]) * terms
        gradients = tape.gradient(loss, self.weights, loss_scale, unconnected_gradients="zero")
        # An embedding's gradient lists a repeated id several times, which would upset the norm.
        return Sums(loss, terms, targets, tf.nest.map_structure(tf.convert_to_tensor, gradients))


def dealt(batch: Batch, count: int) -> list[Batch]:
    """The rows of a batch in up to `count` parts, none of them empty."""
    count = min(count, len(batch["targets"]))
    return [{name: rows[part::count] for name, rows in batch.items()} for part in range(count)]


def _has_a_stack(model: T2TModel) -> bool:
    return any(isinstance(layer, TransformerStack) for layer in sublayers(model).values())
