"""An optimizer of your own: Lion (Chen et al., 2023), which steps by the sign of a momentum.

t2t-trainer --t2t_usr_dir=examples/new_optimizer.py --hparams=optimizer=lion \\
    --data_dir=D --output_dir=M
"""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.optimizers.optimizer import Optimizer


@registry.register_optimizer
class Lion(Optimizer):
    usual_rate = 0.001

    def __init__(self, hparams, weights):
        super().__init__(hparams, weights)
        self.momenta = self.add_slots("momentum", weights)

    def apply(self, gradients, learning_rate, step):
        for name, weight in self.weights.items():
            momentum, gradient = self.momenta[name], gradients[name]
            weight.assign_sub(learning_rate * tf.sign(0.9 * momentum + 0.1 * gradient))
            momentum.assign(0.99 * momentum + 0.01 * gradient)
