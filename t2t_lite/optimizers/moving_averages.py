"""Updates the running statistics of batch norm."""

import tensorflow as tf

from t2t_lite.optimizers.optimizer import Gradients, Optimizer

_MOMENTUM = 0.1


class MovingAverages(Optimizer):
    """Given the batch's statistic s in place of a gradient: `w = w + 0.1 * (s - w)`.

    The first ten updates make w the plain mean so far, so that its initial value has no effect.
    """

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        rate = tf.maximum(_MOMENTUM, 1 / tf.cast(step + 1, tf.float32))
        for name, weight in self.weights.items():
            weight.assign_add(rate * (gradients[name] - weight))
