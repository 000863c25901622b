"""An exponential moving average (EMA) of the weights, used for evaluation and decoding."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer


class WeightAverage(Optimizer):
    """The weights' EMA. After update t, from 0:

        d = min(average_decay, t / (t + 9));   a = d * a + (1 - d) * w

    The warm-up of d keeps a short run from being dominated by its start.
    A checkpoint is written between two `swap`s: it has the averages as its weights, and the trained
    weights in these slots.
    """

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._decay = hparams.average_decay
        self._averages = self.add_slots("trained", weights)

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        t = tf.cast(step, tf.float32)
        renewal = 1 - tf.minimum(self._decay, t / (t + 9))
        for name, weight in self.weights.items():
            with tf.device(weight.device):
                self._averages[name].assign_add(renewal * (weight - self._averages[name]))

    def swap(self) -> None:
        for name, weight in self.weights.items():
            held = weight.numpy()
            weight.assign(self._averages[name].numpy())
            self._averages[name].assign(held)
