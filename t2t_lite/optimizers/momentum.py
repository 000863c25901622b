"""Stochastic gradient descent with momentum."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer


@registry.register_optimizer
class Momentum(Optimizer):
    """SGD with momentum. With gradient g and learning rate r:

    v = momentum * v + g
    w = w - r * v,   or with `nesterov`:   w = w - r * (g + momentum * v)
    """

    is_separable = True
    usual_rate = 0.2
    legacy_factor = 1.0

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._momentum = hparams.optimizer_momentum_momentum
        self._is_nesterov = hparams.optimizer_momentum_nesterov
        self._v = self.add_slots("velocity", weights)

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        for name, weight in self.weights.items():
            tf.raw_ops.ResourceApplyMomentum(
                var=weight.handle,
                accum=self._v[name].handle,
                lr=learning_rate,
                grad=gradients[name],
                momentum=self._momentum,
                use_nesterov=self._is_nesterov,
            )
