"""AdamW (Loshchilov and Hutter, 2019)."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.adam import Adam
from t2t_lite.optimizers.optimizer import Gradients


@registry.register_optimizer
class AdamW(Adam):
    """Adam with decoupled weight decay: first `w = (1 - learning_rate * weight_decay) * w`.

    Biases and the scales of norms do not decay.
    """

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._weight_decay = hparams.optimizer_adam_w_weight_decay

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        for weight in self.weights.values():
            if len(weight.shape) > 1:
                with tf.device(weight.device):
                    weight.assign(weight * (1 - learning_rate * self._weight_decay))
        super().apply(gradients, learning_rate, step)
