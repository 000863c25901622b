"""Adafactor (Shazeer and Stern, 2018), which factors a matrix's second moment to save memory."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer

_MIN_SQUARE = 1e-30
_MIN_SCALE = 1e-3  # So that a weight which starts at zero can move.


@registry.register_optimizer
class Adafactor(Optimizer):
    """Adafactor. At update t, from 1, with gradient g and learning rate r:

        d = 1 - t ** -memory_exponent;   or for the decay type `adam`, beta2 without its bias
        rows = d * rows + (1 - d) * mean(g**2, across);   columns likewise, down
        u = g / sqrt(outer(rows, columns) / mean(rows))
        u = u / max(1, rms(u) / clipping_threshold) * r * max(rms(w), 0.001)
        m = beta1 * m + (1 - beta1) * u,   if beta1 is above 0, and else u
        w = w - m

    A vector keeps its full second moment, as does any weight if `factored` is off. The last
    factor of u is left out without `multiply_by_parameter_scale`.
    """

    is_separable = True
    usual_rate = 0.05
    legacy_factor = 1.0

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._beta1 = hparams.optimizer_adafactor_beta1
        self._threshold = hparams.optimizer_adafactor_clipping_threshold
        self._is_relative = hparams.optimizer_adafactor_multiply_by_parameter_scale
        if hparams.optimizer_adafactor_decay_type == "pow":
            exponent = hparams.optimizer_adafactor_memory_exponent
            self._decay = lambda t: 1 - t**-exponent
        else:
            beta2 = hparams.optimizer_adafactor_beta2
            self._decay = lambda t: beta2 * (1 - beta2 ** (t - 1)) / (1 - beta2**t)
        is_factored = hparams.optimizer_adafactor_factored
        matrices = {name: w for name, w in weights.items() if is_factored and len(w.shape) > 1}
        self._rows = self.add_slots("rows", matrices, lambda shape: shape[:-1])
        self._columns = self.add_slots("columns", matrices, lambda shape: shape[:-2] + shape[-1:])
        self._v = self.add_slots("v", {n: w for n, w in weights.items() if n not in matrices})
        self._m = self.add_slots("m", weights if self._beta1 else {})

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        decay = self._decay(tf.cast(step + 1, tf.float32))
        for name, weight in self.weights.items():
            with tf.device(weight.device):
                update, size = self._normalize(name, gradients[name], decay), learning_rate
                if self._threshold:
                    size /= tf.maximum(1.0, _rms(update) / self._threshold)
                if self._is_relative:
                    size *= tf.maximum(_rms(weight), _MIN_SCALE)
                update *= size
                if self._beta1:
                    update = _update_average(self._m[name], update, self._beta1)
                weight.assign_sub(update)

    def _normalize(self, name: str, gradient: tf.Tensor, decay: tf.Tensor) -> tf.Tensor:
        squares = tf.square(gradient) + _MIN_SQUARE
        if name in self._v:
            return gradient * tf.math.rsqrt(_update_average(self._v[name], squares, decay))
        rows = _update_average(self._rows[name], tf.reduce_mean(squares, -1), decay)
        columns = _update_average(self._columns[name], tf.reduce_mean(squares, -2), decay)
        # Two roots, as the ratio of a row that has had no gradient may be too small for float32.
        by_row = tf.math.rsqrt(rows) * tf.sqrt(tf.reduce_mean(rows, -1, keepdims=True))
        return gradient * by_row[..., None] * tf.math.rsqrt(columns)[..., None, :]


def _update_average(slot: tf.Variable, value: tf.Tensor, decay: tf.Tensor | float) -> tf.Tensor:
    average = decay * slot + (1 - decay) * value
    slot.assign(average)
    return average


def _rms(x: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(2 * tf.nn.l2_loss(x) / x.shape.num_elements())
