"""The training objective: everything that `T2TModel.call` adds around bottom, body, top and loss.

That is R-Drop, prepend mode, auxiliary losses, a body's own loss, and the fused cross-entropy.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from t2t_lite.layers import side_outputs
from t2t_lite.modalities import cross_entropy, symbol
from t2t_lite.modalities.modality import Features
from t2t_lite.models import prepend

if TYPE_CHECKING:
    from t2t_lite.models.t2t_model import T2TModel

Losses = dict[str, tf.Tensor]


class Objective:
    """The loss of one teacher-forced pass. The arguments are those of `T2TModel.call`.

    Attributes:
        features: The batch to run. R-Drop doubles it, and prepend mode lengthens its targets.
    """

    def __init__(
        self, model: "T2TModel", features: Features, training: bool, logits_for: str
    ) -> None:
        self._model, self._is_for_update = model, logits_for == "none"
        self._smoothing = model.hparams.label_smoothing if training else 0.0
        self._rdrop_weight = model.hparams.consistency if training and self._is_for_update else 0.0
        if self._rdrop_weight:
            features = {name: tf.concat([x, x], 0) for name, x in features.items()}
        self.features = self._batch = features
        self._targets, self._scored_positions = features["targets"], None
        if model.prepends_inputs and logits_for != "last":  # A search has forced them already.
            ids, mask, positions = prepend.join(features["inputs"], features["targets"])
            self.features = {**features, "targets": ids, "targets_mask": mask}
            if training:  # As in T2T, training predicts the inputs too.
                self._targets = ids
            else:
                self._scored_positions = positions
        self._body_losses: Losses = {}

    def run_body(self, body: Callable, embedded: Features) -> tf.Tensor:
        """Returns the body's output at the scored positions, and keeps its auxiliary losses."""
        with side_outputs.collect() as side:
            output = body(embedded)
        if isinstance(output, tuple):
            output, extra = output
            named = extra if isinstance(extra, Mapping) else {"extra": extra}
            self._body_losses = {name: tf.cast(x, tf.float32) for name, x in named.items()}
        if side.loads:
            terms = count_targets(self._model, self._batch)[1]
            self._body_losses["experts"] = side.loss + side.summed_loss / terms
        if self._scored_positions is not None:
            output = tf.gather(output, self._scored_positions, batch_dims=1)
        return output

    def losses(self, loss: Callable, logits: tf.Tensor) -> Losses:
        """Returns all losses, given the model's `loss` function and its logits."""
        if "training" in self._body_losses:
            return self._custom_losses(logits)
        total, count = loss(logits, self._targets, self._smoothing)
        if self._rdrop_weight:
            total += self._rdrop_loss(logits)
        return self._with_mean(total, count)

    def losses_without_logits(self, output: tf.Tensor, may_fuse: bool) -> Losses | None:
        """Returns all losses straight from the body's output, or None if logits are needed."""
        if not self._is_for_update:
            return None
        if "training" in self._body_losses:
            return None if self._rdrop_weight else self._body_losses
        modality: Any = self._model.target_modality
        if not (may_fuse and symbol.can_fuse_loss(modality)):
            return None
        weights = self._smoothing, self._rdrop_weight
        return self._with_mean(*symbol.fused_loss(modality, output, self._targets, *weights))

    def _custom_losses(self, logits: tf.Tensor) -> Losses:
        losses = dict(self._body_losses)
        if self._rdrop_weight:
            terms = count_targets(self._model, self._batch)[1]
            losses["training"] += self._rdrop_loss(logits) / tf.maximum(terms, 1)
        return losses

    def _rdrop_loss(self, logits: tf.Tensor) -> tf.Tensor:
        """The weighted sum of KL divergences between the two halves of the doubled batch."""
        logits, targets = cross_entropy.match_lengths(logits, self._targets)
        mask = self._model.target_modality.mask(targets)
        divergences = tf.where(mask, cross_entropy.rdrop_divergence(logits), 0.0)
        return self._rdrop_weight * tf.reduce_sum(divergences)

    def _with_mean(self, total: tf.Tensor, count: tf.Tensor) -> Losses:
        model = self._model
        if model.target_modality.feature.step_shape:  # Only the mask shows the padding of floats.
            count = count_targets(model, self._batch)[0]
        mean = total / tf.maximum(count, 1) * model.problem_hparams.loss_multiplier
        return self._body_losses | {"training": mean}


def feature_mask(model: "T2TModel", name: str, features: Features) -> tf.Tensor:
    """Returns the mask of `inputs` or `targets`: the batch's own, or else the modality's."""
    if f"{name}_mask" in features:
        return features[f"{name}_mask"]
    modality: Any = model.input_modality if name == "inputs" else model.target_modality
    return modality.mask(features[name])


def count_targets(model: "T2TModel", features: Features) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the number of targets in a batch, and the number of terms in its training loss."""
    targets = tf.reduce_sum(tf.cast(feature_mask(model, "targets", features), tf.float32))
    if model.prepends_inputs:
        return targets, targets + tf.math.count_nonzero(features["inputs"], dtype=tf.float32)
    return targets, targets


def loss_mask(model: "T2TModel", features: Features) -> tf.Tensor:
    """Returns the positions of the training logits that count in the loss."""
    if model.prepends_inputs:
        return prepend.join(features["inputs"], features["targets"])[0] > 0
    return feature_mask(model, "targets", features)
