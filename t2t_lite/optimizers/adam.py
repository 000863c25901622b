"""Adam (Kingma and Ba, 2015)."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer


@registry.register_optimizer
class Adam(Optimizer):
    """Adam. At update t, from 1, with gradient g and learning rate r:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        w = w - r * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)

    Epsilon stands outside the bias correction, as in T2T.
    """

    is_separable = True

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._beta1, self._beta2 = hparams.optimizer_adam_beta1, hparams.optimizer_adam_beta2
        self._epsilon = hparams.optimizer_adam_epsilon
        self._m, self._v = self.add_slots("m", weights), self.add_slots("v", weights)

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        t = tf.cast(step + 1, tf.float32)
        beta1, beta2, epsilon = map(tf.constant, (self._beta1, self._beta2, self._epsilon))
        beta1_power, beta2_power = beta1**t, beta2**t
        for name, weight in self.weights.items():
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self._m[name].handle,
                v=self._v[name].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=learning_rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=epsilon,
                grad=gradients[name],
            )
