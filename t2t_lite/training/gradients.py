"""The gradient of this process's part of a step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers import side_outputs, switches
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.layers.transformer import TransformerStack
from t2t_lite.models.building import traced_by_structure
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.execution import Execution
from t2t_lite.training.passes import Passes

__all__: list[str] = []


class Sums(NamedTuple):
    """Sums over some batches. The loss, statistics and gradients are to be divided by `terms`."""

    loss: tf.Tensor
    terms: tf.Tensor  # The targets, and the inputs too where the model predicts those.
    targets: tf.Tensor
    loads: dict[str, tf.Tensor]  # For each layer of experts, the rows that each got.
    statistics: dict[str, tf.Tensor]  # Those of batch norm.
    gradients: dict[str, tf.Tensor]


class Differentiator:
    """Sums the gradient over the parts of a step.

    Attributes:
        weights: The variables to train, by their stored names.
    """

    def __init__(self, passes: Passes, execution: Execution) -> None:
        self._passes, self._execution, self._where = passes, execution, passes.where
        self._model = model = passes.model
        self.weights = {n: w.value for n, w in named_weights(model).items() if w.trainable}
        if execution.recompute_activations and not _has_a_stack(model):
            raise UserError("--recompute_activations acts on Transformer layers only. Drop it.")
        if execution.xla_compile and model.has_experts:
            raise UserError("XLA cannot compile experts, whose rows vary. Drop --xla_compile.")
        if execution.xla_compile and not model.abilities.takes_xla:
            raise UserError("XLA cannot compile the loops of this model. Drop --xla_compile.")
        self._graphs = passes.compile(self._sums, tf.TensorSpec([]), xla=execution.xla_compile)
        self._add = traced_by_structure(self.total)

    def __call__(self, batches: Sequence[Batch], step: int, scale: float) -> list[list[Sums]]:
        """For each copy of the weights, sums to be added up, with gradients times `scale`."""
        return self._passes.within_memory(lambda: self._in_turns(batches, step, scale), batches)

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

    def _in_turns(self, batches: Sequence[Batch], step: int, scale: float) -> list[list[Sums]]:
        sums: list[list[Sums]] = [[] for _ in range(self._where.copies)]
        for turn in self._passes.turns(self._graphs, batches, step, np.float32(scale)):
            for copy, own in enumerate(sums):
                own[:] = [self._add(own, copy)] if len(own) > 1 else own
                own.extend(turn[copy :: len(sums)])
        return sums

    def _sums(self, place: int, batch: Batch, scale: tf.Tensor) -> Sums:
        weights = {name: self._where.copy_on(w, place) for name, w in self.weights.items()}
        targets, terms = self._model._count_targets(batch)
        with (
            switches.fixed_shapes.on(self._execution.xla_compile),
            switches.recomputing.on(self._execution.recompute_activations),
            side_outputs.collected() as side,
            tf.GradientTape() as tape,
        ):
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
        moving = self._passes.statistics
        statistics = {n: side.statistics.get(id(w), w) * terms for n, w in moving.items()}
        return Sums(loss, terms, targets, loads, statistics, gradients)


def _sum(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    """On the current device, even if there is but one term."""
    return tf.add_n(terms) if len(terms) > 1 else tf.identity(terms[0])


def _has_a_stack(model: T2TModel) -> bool:
    return any(isinstance(layer, TransformerStack) for layer in sublayers(model).values())
