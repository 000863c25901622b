"""One update of the weights, compiled."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.layers import dropout
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import compiled, is_all_ours
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.optimizers.optimizer import Gradients, Optimizer
from t2t_lite.pipeline.batching import Batch

__all__: list[str] = []


class Outcome(NamedTuple):
    """What an update found. If it is not finite, the weights were left as they were."""

    loss: float  # The mean per target.
    targets: int
    gradient_norm: float  # Before clipping.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(self.gradient_norm)


class _Sums(NamedTuple):
    """Sums over the targets of some batches."""

    loss: tf.Tensor
    targets: tf.Tensor
    gradients: dict[str, tf.Tensor]


class TrainStep:
    """Sums gradients over batches, divides by their targets, clips, and applies them.

    Each batch is dealt out over the replicas. All randomness is a function of the seed, the step
    and the part's place within the step.

    Attributes:
        slots: The optimizer's state, by its stored names.
    """

    def __init__(self, model: T2TModel, seed: int, replicas: int | None = None) -> None:
        self._model = model
        self._seed = seed
        self._weights = {n: w.value for n, w in named_weights(model).items() if w.trainable}
        # The state of each Keras `SeedGenerator` is among the variables, but not the weights.
        saved = {id(weight) for weight in model.weights}
        self._seed_states = [v for v in model.variables if id(v) not in saved]
        # Replicas would race to write any state other than the weights.
        has_state = self._seed_states or (not is_all_ours(model) and model.non_trainable_weights)
        self._replicas = Replicas(1 if has_state else replicas)
        hparams = model.hparams
        self._clip_norm, self._weight_decay = hparams.clip_grad_norm, hparams.weight_decay
        cls = registry.OPTIMIZERS[hparams.optimizer]
        shares = _shares(self._weights, self._replicas.count if cls.is_separable else 1)
        optimizers = [cls(hparams, share) for share in shares]
        self.slots = {name: slot for o in optimizers for name, slot in o.slots.items()}

        batch = dict.fromkeys(model.problem_hparams.modality, tf.TensorSpec([None, None], tf.int32))
        self._differentiate = compiled(model, self._sums, batch, tf.TensorSpec([2], tf.int64))
        self._add = tf.function(_total, autograph=False)
        self._average = tf.function(self._means, autograph=False)
        self._updates = [_compiled_update(optimizer) for optimizer in optimizers]

    def __call__(self, batches: Sequence[Batch], learning_rate: float, step: int) -> Outcome:
        count = self._replicas.count

        def differentiate(numbered: tuple[int, Batch]) -> _Sums:
            key = np.random.SeedSequence([self._seed, step, numbered[0]]).generate_state(2)
            return self._differentiate(numbered[1], key.astype(np.int64))

        sums: list[_Sums] = []
        for place, batch in enumerate(batches):
            parts = list(enumerate(_dealt(batch, count), start=place * count))
            earlier = [self._add(sums)] if sums else []
            sums = earlier + self._replicas.map(differentiate, parts)
        loss, targets, norm, gradients = self._average(sums)
        outcome = Outcome(float(loss), int(targets), float(norm))
        if outcome.is_finite:
            self._replicas.map(lambda update: update(gradients, learning_rate, step), self._updates)
        return outcome

    def _sums(self, batch: Batch, key: tf.Tensor) -> _Sums:
        mask = self._model.target_modality.mask(batch["targets"])
        targets = tf.reduce_sum(tf.cast(mask, tf.float32))
        with dropout.keyed(key):
            for state in self._seed_states:
                state.assign(tf.cast(dropout.next_key() % 2**30, state.dtype))
            with tf.GradientTape() as tape:
                _, losses = self._model(batch, training=True, logits_for="none")
                terms = [*losses.values(), *self._model.losses]  # The latter are Keras's own.
                loss = tf.add_n([tf.cast(term, tf.float32) for term in terms]) * targets
        gradients = tape.gradient(loss, self._weights, unconnected_gradients="zero")
        # An embedding's gradient lists a repeated id several times, which would upset the norm.
        return _Sums(loss, targets, tf.nest.map_structure(tf.convert_to_tensor, gradients))

    def _means(self, parts: list[_Sums]) -> tuple:
        sums = _total(parts)
        loss = sums.loss / sums.targets
        gradients = {name: total / sums.targets for name, total in sums.gradients.items()}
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


def _dealt(batch: Batch, count: int) -> list[Batch]:
    """The rows of a batch in up to `count` parts, none of them empty."""
    count = min(count, len(batch["targets"]))
    return [{name: rows[part::count] for name, rows in batch.items()} for part in range(count)]


def _total(parts: list[_Sums]) -> _Sums:
    return tf.nest.map_structure(lambda *terms: tf.add_n(terms), *parts)
