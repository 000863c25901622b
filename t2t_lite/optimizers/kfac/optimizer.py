"""The K-FAC optimizer: a natural-gradient step, with a Kronecker-factored Fisher matrix."""

import collections
import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.layers import dropout
from t2t_lite.modalities.modality import Features
from t2t_lite.models.objective import loss_mask
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.models.tracing import compile_per_structure
from t2t_lite.optimizers.kfac import fisher, manual
from t2t_lite.optimizers.kfac.registration import UNRECOGNISED
from t2t_lite.optimizers.optimizer import Gradients, MeasuringOptimizer

_MAX_NAMED = 4

_log = logging.getLogger(__name__)


@registry.register_optimizer
class Kfac(MeasuringOptimizer):
    """K-FAC. With F the damped block-diagonal Fisher matrix, gradient g and learning rate r:

        v = momentum * v + g
        w = w - r * F⁻¹ v * min(1, sqrt(norm_constraint / (r² vᵀ F⁻¹ v)))

    With the `regular` type of momentum, g takes the place of v, and the step gets the momentum.
    F is a moving average over batches whose targets are sampled from the model. It is measured and
    inverted periodically, and at steps 0, 1, 2, 4, 8 and so on, when it changes fastest.
    """

    usual_rate = 0.04
    legacy_factor = 1.0

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._damping, self._decay = hparams.optimizer_kfac_damping, hparams.optimizer_kfac_decay
        self._momentum = hparams.optimizer_kfac_momentum
        self._is_momentum_first = hparams.optimizer_kfac_momentum_type == "adam"
        self._constraint = hparams.optimizer_kfac_norm_constraint
        self._largest_factor = hparams.optimizer_kfac_largest_factor
        self._measure_every = hparams.optimizer_kfac_measure_every
        self._invert_every = hparams.optimizer_kfac_invert_every
        self._v = self.add_slots("velocity", weights)
        self._terms = self.slots["kfac/terms"] = tf.Variable(0.0, trainable=False)
        self._blocks: list[fisher.Block] = []
        self._take = compile_per_structure(self._add_and_invert)

    def measure(self, model: T2TModel, batch: Features) -> Any:
        with manual.recording() as registrations:
            logits, _ = model(batch, training=True)
        # AutoGraph, which a user's body may need, would take long over the search of the graph.
        return tf.autograph.experimental.do_not_convert(self._fisher_sums)(
            model, batch, logits, registrations
        )

    def _fisher_sums(
        self,
        model: T2TModel,
        batch: Features,
        logits: tf.Tensor,
        registrations: manual.Registrations,
    ) -> Any:
        mask = tf.cast(loss_mask(model, batch), tf.float32)
        length = tf.shape(logits)[1]
        mask = tf.pad(mask, [[0, 0], [0, length]])[:, :length, None]
        are_numbers = bool(model.target_modality.feature.step_shape)
        errors = fisher.sampled_errors(logits, dropout.next_key(), are_numbers) * mask
        blocks, sums = fisher.measure(
            logits, errors, self.weights, registrations, self._largest_factor
        )
        if not self._blocks:
            with tf.init_scope():
                self._create_slots(blocks)
        return tf.reduce_sum(mask), sums

    def _create_slots(self, blocks: list[fisher.Block]) -> None:
        def slots(block: fisher.Block, kind: str) -> dict[str, tf.Variable]:
            first = block.names[0]
            own = {first: self.weights[first]}
            return {
                part: self.add_slots(f"{part}_{kind}", own, lambda _, s=shape: s)[first]
                for part, shape in block.shapes.items()
            }

        self._blocks = blocks
        self._totals = [slots(block, "sum") for block in blocks]
        self._inverses = [slots(block, "inverse") for block in blocks]
        _log_blocks(blocks)

    def is_measured_at(self, step: int) -> bool:
        return step % self._measure_every == 0 or self._is_inverted_at(step)

    def _is_inverted_at(self, step: int) -> bool:
        is_early = step < self._invert_every and step.bit_count() == 1
        return is_early or step % self._invert_every == 0

    def take(self, measured: list, step: int) -> None:
        self._take(measured, self._is_inverted_at(step))

    def _add_and_invert(self, measured: list, inverts: bool) -> None:
        """Updates the factors. The ratio of two moving sums is a bias-corrected average."""
        terms, sums = tf.nest.map_structure(lambda *parts: tf.add_n(parts), *measured)
        self._terms.assign(self._decay * self._terms + terms)
        for block, new, totals, inverses in zip(
            self._blocks, sums, self._totals, self._inverses, strict=True
        ):
            for part, total in totals.items():
                total.assign(self._decay * total + new[part])
            if inverts:
                means = {part: total / self._terms for part, total in totals.items()}
                for part, inverse in block.invert(means, self._damping).items():
                    inverses[part].assign(inverse)

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        given = self._with_momentum(gradients) if self._is_momentum_first else gradients
        steps: dict[str, tf.Tensor] = {}
        for block, inverses in zip(self._blocks, self._inverses, strict=True):
            steps |= block.precondition(inverses, given)
        scale = 1.0
        if self._constraint:
            square = tf.add_n([tf.reduce_sum(given[name] * steps[name]) for name in steps])
            excess = tf.maximum(learning_rate**2 * square / self._constraint, 1.0)
            scale = tf.math.rsqrt(excess)
        if not self._is_momentum_first:
            steps, scale = self._with_momentum({n: x * scale for n, x in steps.items()}), 1.0
        for name, weight in self.weights.items():
            weight.assign_sub(steps[name] * (learning_rate * scale))

    def _with_momentum(self, terms: Gradients) -> dict[str, tf.Tensor]:
        velocities = {name: self._momentum * v + terms[name] for name, v in self._v.items()}
        for name, velocity in velocities.items():
            self._v[name].assign(velocity)
        return velocities


def _log_blocks(blocks: list[fisher.Block]) -> None:
    by_kind = collections.defaultdict(list)
    for block in blocks:
        by_kind[block.description].append(block.names[0])
    unknown = by_kind.pop(UNRECOGNISED, [])
    lines = (f"\n  {len(names)} × {kind}: {_abbreviate(names)}" for kind, names in by_kind.items())
    _log.info("K-FAC has registered %d blocks:%s", len(blocks), "".join(lines))
    if unknown:
        _log.warning(
            "K-FAC does not recognise the use of %s, and gives each a diagonal block, which is a "
            "weaker approximation. See docs/optimizers.md.",
            _abbreviate(unknown),
        )


def _abbreviate(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more} more" * (more > 0)
