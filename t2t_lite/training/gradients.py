"""The gradient of this process's part of a step, over its devices, replicas and micro-batches."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers import dropout, side_outputs, switches
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.layers.batch_norm import BatchNorm
from t2t_lite.layers.transformer import TransformerStack
from t2t_lite.models.building import compiled, is_all_ours, traced_by_structure
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import packing
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.distribution.placement import Placement
from t2t_lite.training.execution import Execution

__all__: list[str] = []

_log = logging.getLogger(__name__)


class Sums(NamedTuple):
    """Sums over some batches. The loss, statistics and gradients are to be divided by `terms`."""

    loss: tf.Tensor
    terms: tf.Tensor  # The targets, and the inputs too where the model predicts those.
    targets: tf.Tensor
    loads: dict[str, tf.Tensor]  # For each layer of experts, the rows that each got.
    statistics: dict[str, tf.Tensor]  # Those of batch norm.
    gradients: dict[str, tf.Tensor]


class Differentiator:
    """Deals each batch out over the replicas, in as many turns as their memory needs.

    All randomness is a function of the seed, the step and the part's place within the step.

    Attributes:
        weights: The variables to train, by their stored names.
        averages: Likewise those that follow a statistic of the batches.
    """

    def __init__(self, model: T2TModel, seed: int, execution: Execution, where: Placement) -> None:
        self._model, self._seed, self._execution, self._where = model, seed, execution, where
        self.weights = {n: w.value for n, w in named_weights(model).items() if w.trainable}
        self._averages = _averages(model)
        self.averages = {name: weight.value for name, weight in self._averages.items()}
        # The state of each Keras `SeedGenerator` is among the variables, but not the weights.
        saved = {id(weight) for weight in model.weights}
        self._seed_states = [v for v in model.variables if id(v) not in saved]
        self.replicas, self._turns = Replicas(self._replica_count()), 1
        if execution.recompute_activations and not _has_a_stack(model):
            raise UserError("--recompute_activations acts on Transformer layers only. Drop it.")
        if execution.xla_compile and model.has_experts:
            raise UserError("XLA cannot compile experts, whose rows vary. Drop --xla_compile.")
        if execution.xla_compile and not model.abilities.takes_xla:
            raise UserError("XLA cannot compile the loops of this model. Drop --xla_compile.")
        self._graphs = [self._compile(p) for p in range(len(where.devices))[: self.replicas.count]]
        self._add = traced_by_structure(self.total)

    def _replica_count(self) -> int | None:
        model, devices = self._model, self._where.devices
        # Replicas would race to write any state other than the weights.
        has_others = len(model.non_trainable_weights) > len(self.averages)
        if self._seed_states or (has_others and not is_all_ours(model)):
            if len(devices) > 1:
                _log.warning("The model has state besides its weights, so one device computes.")
            return 1
        if self._where.cluster.servers:
            return 1
        return len(devices) if len(devices) > 1 else self._execution.replicas

    def __call__(self, batches: Sequence[Batch], step: int, scale: float) -> list[list[Sums]]:
        """For each copy of the weights, sums to be added up, with gradients times `scale`."""
        while True:
            try:
                return self._in_turns(batches, step, np.float32(scale))
            except tf.errors.ResourceExhaustedError:
                self._halve(batches)

    def total(self, parts: list[Sums], copy: int) -> Sums:
        """Each gradient is added up where its weight is. No parts give zeros."""
        where, like = self._where, self._graphs[0].structured_outputs
        with tf.device(where.devices[copy]):
            rests = [part[:-1] for part in parts]
            if parts:
                rest = tf.nest.map_structure(lambda *terms: _sum(terms), *rests)
            else:
                rest = tf.nest.map_structure(lambda x: tf.zeros(x.shape), like[:-1])
        gradients = {}
        for name, weight in self.weights.items():
            with tf.device(where.copy_on(weight, copy).device):
                terms = [part.gradients[name] for part in parts]
                gradients[name] = _sum(terms) if terms else tf.zeros(weight.shape)
        return Sums._make([*rest, gradients])

    def _in_turns(self, batches: Sequence[Batch], step: int, scale: np.float32) -> list[list[Sums]]:
        count, (worker, workers) = self.replicas.count, self._where.cluster.share

        def differentiate(numbered: tuple[int, Batch]) -> Sums:
            number, part = numbered
            key = np.random.SeedSequence([self._seed, step, number * workers + worker])
            place = number % len(self._graphs)
            with tf.device(self._where.devices[place]):
                return self._graphs[place](part, key.generate_state(2).astype(np.int64), scale)

        copies = self._where.copies
        sums: list[list[Sums]] = [[] for _ in range(copies)]
        for place, batch in enumerate(batches):
            parts = list(enumerate(_dealt(batch, count * self._turns), place * count * self._turns))
            for start in range(0, len(parts), count):
                sums = [[self._add(s, c)] if len(s) > 1 else s for c, s in enumerate(sums)]
                for i, found in enumerate(
                    self.replicas.map(differentiate, parts[start : start + count])
                ):
                    sums[i % copies].append(found)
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

    def _compile(self, place: int) -> Any:
        device, model = self._where.devices[place], self._model
        weights = {name: self._where.copy_on(w, place) for name, w in self.weights.items()}

        def sums(batch: Batch, key: tf.Tensor, scale: tf.Tensor) -> Sums:
            # Within its strategy, a mirrored variable is read from the current device's copy.
            with self._where.strategy.scope(), tf.device(device):
                return self._sums(weights, batch, key, scale)

        problem = model.problem_hparams
        batch = signature(problem, problem.modality, packing.is_wanted(problem, model.hparams))
        others = tf.TensorSpec([2], tf.int64), tf.TensorSpec([])
        return compiled(model, sums, batch, *others, xla=self._execution.xla_compile)

    def _sums(self, weights: dict, batch: Batch, key: tf.Tensor, scale: tf.Tensor) -> Sums:
        targets, terms = self._model._count_targets(batch)
        with (
            dropout.keyed(key),
            switches.fixed_shapes.on(self._execution.xla_compile),
            switches.recomputing.on(self._execution.recompute_activations),
            side_outputs.collected() as side,
        ):
            for state in self._seed_states:
                state.assign(tf.cast(dropout.next_key() % 2**30, state.dtype))
            with tf.GradientTape() as tape:
                _, losses = self._model(batch, training=True, logits_for="none")
                means = [*losses.values(), *self._model.losses]  # The latter are Keras's own.
                loss = tf.add_n([tf.cast(mean, tf.float32) for mean in means]) * terms
        if self._where.expert_devices and not self._execution.recompute_activations:
            # Unlike a tape, this runs each backward operation on the device of the forward one.
            found = tf.gradients(loss, list(weights.values()), scale, unconnected_gradients="zero")
        else:
            found = tape.gradient(loss, list(weights.values()), scale, unconnected_gradients="zero")
        # An embedding's gradient lists a repeated id several times, which would upset the norm.
        gradients = dict(zip(weights, map(tf.convert_to_tensor, found), strict=True))
        paths = {id(layer): path for path, layer in sublayers(self._model).items()}
        loads = {paths[id(x)].partition("/feed_forward")[0]: n for x, n in side.loads.items()}
        statistics = {n: side.statistics.get(id(w), w) * terms for n, w in self._averages.items()}
        return Sums(loss, terms, targets, loads, statistics, gradients)


def _sum(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    """On the current device, even if there is but one term."""
    return tf.add_n(terms) if len(terms) > 1 else tf.identity(terms[0])


def _dealt(batch: Batch, count: int) -> list[Batch]:
    """The rows of a batch in up to `count` parts, none of them empty."""
    count = min(count, len(batch["targets"]))
    return [{name: rows[part::count] for name, rows in batch.items()} for part in range(count)]


def _averages(model: T2TModel) -> dict[str, Any]:
    norms = (x for x in sublayers(model).values() if isinstance(x, BatchNorm) and x.scale.trainable)
    moving = {id(weight) for norm in norms for weight in (norm.mean, norm.variance)}
    return {name: weight for name, weight in named_weights(model).items() if id(weight) in moving}


def _has_a_stack(model: T2TModel) -> bool:
    return any(isinstance(layer, TransformerStack) for layer in sublayers(model).values())
