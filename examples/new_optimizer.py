"""An optimizer of your own: Signum (Bernstein et al., 2018) steps by the sign of a momentum.

t2t-trainer --t2t_usr_dir=examples/new_optimizer.py --hparams=optimizer=signum \\
    --data_dir=D --output_dir=M
"""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.optimizers.optimizer import Optimizer


@registry.register_optimizer
class Signum(Optimizer):
    usual_rate = 0.001

    def __init__(self, hparams, weights):
        super().__init__(hparams, weights)
        self.momenta = self.add_slots("momentum", weights)

    def apply(self, gradients, learning_rate, step):
        for name, weight in self.weights.items():
            momentum = self.momenta[name]
            momentum.assign(0.9 * momentum + 0.1 * gradients[name])
            weight.assign_sub(learning_rate * tf.sign(momentum))
