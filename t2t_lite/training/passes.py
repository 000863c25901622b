"""Runs the model in training over this process's devices and replicas, a part of a batch each."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers import dropout
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.layers.batch_norm import BatchNorm
from t2t_lite.models.building import compiled, is_all_ours
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import packing
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.distribution.placement import Placement

__all__: list[str] = []

_log = logging.getLogger(__name__)


class Passes:
    """Deals each batch out over the replicas, in as many turns as their memory needs.

    All randomness is a function of the seed, the step and the part's place within the step.

    Attributes:
        statistics: The weights that follow a statistic of the batches, by their stored names.
    """

    def __init__(self, model: T2TModel, seed: int, replicas: int | None, where: Placement) -> None:
        self.model, self.where, self._seed = model, where, seed
        self.statistics = _statistics(model)
        # The state of each Keras `SeedGenerator` is among the variables, but not the weights.
        saved = {id(weight) for weight in model.weights}
        self._seed_states = [v for v in model.variables if id(v) not in saved]
        self.replicas, self._turns = Replicas(self._replica_count(replicas)), 1

    def _replica_count(self, wanted: int | None) -> int | None:
        model, devices = self.model, self.where.devices
        # Replicas would race to write any state other than the weights.
        has_others = len(model.non_trainable_weights) > len(self.statistics)
        if self._seed_states or (has_others and not is_all_ours(model)):
            if len(devices) > 1:
                _log.warning("The model has state besides its weights, so one device computes.")
            return 1
        if self.where.cluster.servers:
            return 1
        return len(devices) if len(devices) > 1 else wanted

    def compile(self, function: Callable, *others: tf.TensorSpec, xla: bool = False) -> list:
        """For each device in use, a graph of `function(place, batch, *others)`."""
        problem, hparams = self.model.problem_hparams, self.model.hparams
        batch = signature(problem, problem.modality, packing.is_wanted(problem, hparams))

        def graph_on(place: int, device: str) -> Callable:
            def run(batch: Batch, key: tf.Tensor, *others: tf.Tensor) -> Any:
                # Within its strategy, a mirrored variable is read from the current device's copy.
                with self.where.strategy.scope(), tf.device(device), dropout.keyed(key):
                    for state in self._seed_states:
                        state.assign(tf.cast(dropout.next_key() % 2**30, state.dtype))
                    return function(place, batch, *others)

            return compiled(self.model, run, batch, tf.TensorSpec([2], tf.int64), *others, xla=xla)

        return [graph_on(*each) for each in enumerate(self.where.devices[: self.replicas.count])]

    def turns(self, graphs: list, batches: Sequence[Batch], step: int, *others: Any) -> Iterator:
        """For each turn, a list of what the replicas have found."""
        count, (worker, workers) = self.replicas.count, self.where.cluster.share

        def run(numbered: tuple[int, Batch]) -> Any:
            number, part = numbered
            key = np.random.SeedSequence([self._seed, step, number * workers + worker])
            place = number % len(graphs)
            with tf.device(self.where.devices[place]):
                return graphs[place](part, key.generate_state(2).astype(np.int64), *others)

        for place, batch in enumerate(batches):
            parts = list(enumerate(_dealt(batch, count * self._turns), place * count * self._turns))
            for start in range(0, len(parts), count):
                yield self.replicas.map(run, parts[start : start + count])

    def within_memory(self, work: Callable[[], Any], batches: Sequence[Batch]) -> Any:
        """Tries `work` with ever more turns."""
        while True:
            try:
                return work()
            except tf.errors.ResourceExhaustedError:
                self._halve(batches)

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


def _dealt(batch: Batch, count: int) -> list[Batch]:
    """The rows of a batch in up to `count` parts, none of them empty."""
    count = min(count, len(batch["targets"]))
    return [{name: rows[part::count] for name, rows in batch.items()} for part in range(count)]


def _statistics(model: T2TModel) -> dict[str, Any]:
    norms = (x for x in sublayers(model).values() if isinstance(x, BatchNorm) and x.scale.trainable)
    moving = {id(weight) for norm in norms for weight in (norm.mean, norm.variance)}
    return {name: weight for name, weight in named_weights(model).items() if id(weight) in moving}
