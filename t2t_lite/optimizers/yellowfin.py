"""YellowFin (Zhang and Mitliagkas, 2017): momentum SGD that tunes its own hyperparameters."""

from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer

_AVERAGES = ("least", "most", "square", "norm", "distance", "density")
_MIN_VARIANCE = 1e-6


@registry.register_optimizer("yellowfin")
class YellowFin(Optimizer):
    """YellowFin. With g all gradients, r the schedule's factor, and <x> a bias-corrected EMA:

        v = mu * v + g;   w = w - r * rate * v

        h_min, h_max = exp <least, most of log |g|**2 in the window> * density
        variance = max(<|g|**2> - |<g>|**2, 1e-6) * density
        distance = < <|g|> / <|g|**2> > / sqrt(density)
        x solves p * x = (1 - x)**3,   where p = (distance * h_min)**2 / (2 * variance)
        best mu = max(x**2, ((sqrt(k) - 1) / (sqrt(k) + 1))**2),   where k = h_max / h_min
        best rate = (1 - sqrt(best mu))**2 / h_min

    `density` is the average share of g that is not zero. From the second update on, mu and the
    rate move a share `1 - beta` of the way to their best. A gradient of zeros tunes nothing.
    """

    usual_rate = None
    legacy_factor = 1.0

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._beta = hparams.optimizer_yellowfin_beta
        self._v = self.add_slots("velocity", weights)
        self._mean = self.add_slots("mean", weights)
        starts = {
            "rate": hparams.optimizer_yellowfin_learning_rate,
            "momentum": hparams.optimizer_yellowfin_momentum,
            "window": [0.0] * hparams.optimizer_yellowfin_window,
            "count": 0.0,
            **dict.fromkeys(_AVERAGES, 0.0),
        }
        self._state = {
            n: tf.Variable(x, trainable=False, dtype=tf.float64) for n, x in starts.items()
        }
        self.slots |= {f"yellowfin/{name}": variable for name, variable in self._state.items()}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        own = [gradients[name] for name in self.weights]
        square = tf.cast(2 * tf.add_n([tf.nn.l2_loss(g) for g in own]), tf.float64)
        filled = tf.add_n([tf.math.count_nonzero(g) for g in own])
        rate, momentum = (tf.cast(self._state[name], tf.float32) for name in ("rate", "momentum"))
        renewal, mean_squares = tf.where(square > 0, 1 - self._beta, 0.0), []
        for name, weight in self.weights.items():
            with tf.device(weight.device):
                tf.raw_ops.ResourceApplyMomentum(
                    var=weight.handle,
                    accum=self._v[name].handle,
                    lr=rate * learning_rate,
                    grad=gradients[name],
                    momentum=momentum,
                )
                mean = self._mean[name] + renewal * (gradients[name] - self._mean[name])
                self._mean[name].assign(mean)
                mean_squares.append(2 * tf.nn.l2_loss(mean))
        density = filled / sum(g.shape.num_elements() for g in own)
        tuned = self._tune(square, tf.cast(tf.add_n(mean_squares), tf.float64), density)
        for name, variable in self._state.items():
            variable.assign(tf.where(square > 0, tuned[name], variable))

    def _tune(self, square: tf.Tensor, mean_square: tf.Tensor, density: tf.Tensor) -> dict:
        """Returns the next state, in float64 because the cubic's root is a small difference."""
        old, beta = self._state, self._beta
        new = {"count": old["count"] + 1}
        weight = 1 - tf.constant(beta, tf.float64) ** new["count"]

        def average(name: str, value: tf.Tensor) -> tf.Tensor:
            new[name] = beta * old[name] + (1 - beta) * value
            return new[name] / weight

        latest = tf.math.log(square)
        earlier = tf.where(old["count"] > 0, old["window"][1:], latest)
        new["window"] = tf.concat([earlier, latest[None]], 0)
        density = average("density", density)
        h_min = tf.exp(average("least", tf.reduce_min(new["window"]))) * density
        h_max = tf.exp(average("most", tf.reduce_max(new["window"]))) * density
        usual = average("square", square)
        variance = tf.maximum(usual - mean_square / weight**2, _MIN_VARIANCE) * density
        distance = average("distance", average("norm", tf.sqrt(square)) / usual) / tf.sqrt(density)

        p = (distance * h_min) ** 2 / (2 * variance)
        w = -(((p + tf.sqrt(p**2 + 4 * p**3 / 27)) / 2) ** (1 / 3))
        root = tf.sqrt(h_max / h_min)
        sqrt_mu = tf.maximum(1 + w - tf.math.divide_no_nan(p, 3 * w), (root - 1) / (root + 1))
        for name, best in {"momentum": sqrt_mu**2, "rate": (1 - sqrt_mu) ** 2 / h_min}.items():
            new[name] = tf.where(old["count"] > 0, beta * old[name] + (1 - beta) * best, old[name])
        return new
