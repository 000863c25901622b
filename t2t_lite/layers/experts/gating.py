"""Routers (gatings), which choose each token's experts and balance their load, in float32."""

import math
from typing import NamedTuple

import keras
import tensorflow as tf

from t2t_lite.layers import dropout
from t2t_lite.layers.base import Layer, precision_scope
from t2t_lite.layers.dense import Dense


class Routing(NamedTuple):
    """A router's output for some rows.

    Attributes:
        gates: `[rows, experts]`, positive for each row's `k` experts and 0 for the rest.
        importance: `[rows, experts]`, what each row adds to each expert's importance.
        load: `[experts]`, how many rows each gets, or a smooth estimate of that.
        penalty: A loss that is a sum over the rows.
    """

    gates: tf.Tensor
    importance: tf.Tensor
    load: tf.Tensor
    penalty: tf.Tensor


class Gating(Layer):
    """The base class of the routers. `call` takes `[rows, input_size]` and returns a `Routing`.

    A row's gates depend on that row alone, so no row is dropped and none affects another.

    Args:
        input_size, num_experts: The shape of the `router`, which gives the logits.
        k: The number of experts for each row.
        loss_coef: The weight of the load-balancing loss.
    """

    def __init__(
        self, input_size: int, num_experts: int, k: int, loss_coef: float, starts_even: bool = False
    ) -> None:
        if not 1 <= k <= num_experts:
            raise ValueError(f"A row cannot go to {k} of {num_experts} experts.")
        self.num_experts, self.k, self.loss_coef = num_experts, k, loss_coef
        random = keras.initializers.RandomNormal(stddev=input_size**-0.5)
        with precision_scope("float32"):
            super().__init__("gating")
            self.router = Dense(
                input_size, num_experts, False, "zeros" if starts_even else random, "router"
            )

    def balance_loss(self, importance: tf.Tensor, load: tf.Tensor) -> tf.Tensor:
        """Returns the load-balancing loss, from each expert's sums over a whole batch."""
        return tf.constant(0.0)

    def _top_k_mask(self, scores: tf.Tensor) -> tf.Tensor:
        """Boolean `[rows, experts]`, true for the `k` highest. A tie goes to the lower expert."""
        best = tf.math.top_k(tf.stop_gradient(scores), self.k).indices
        return tf.reduce_any(best[:, :, None] == tf.range(self.num_experts), 1)


class NoisyTopKGating(Gating):
    """Noisy top-k gating (Shazeer et al., 2017): a softmax over the `k` highest noisy logits.

    The noise makes the load a smooth function of the weights. The loss is the squared coefficient
    of variation of the experts' importance, the sum of their gates, plus that of their load.

    Args:
        noisy_gating: Whether there is noise. Without it, give the `router` weights of your own:
            both matrices start at zero.
        noise_epsilon: The least standard deviation of the noise.
    """

    def __init__(
        self,
        input_size: int,
        num_experts: int = 16,
        k: int = 2,
        loss_coef: float = 0.01,
        noisy_gating: bool = True,
        noise_epsilon: float = 0.01,
    ) -> None:
        super().__init__(input_size, num_experts, k, loss_coef, starts_even=True)
        self._noise_epsilon = noise_epsilon
        with precision_scope("float32"):
            self.noise = (
                Dense(input_size, num_experts, False, "zeros", "noise") if noisy_gating else None
            )

    def call(self, x: tf.Tensor, training: bool = False) -> Routing:
        logits = clean = self.router(x)
        deviation = None
        if training and self.noise is not None:
            deviation = tf.nn.softplus(self.noise(x)) + self._noise_epsilon
            logits += deviation * tf.random.stateless_normal(tf.shape(clean), dropout.next_key())
        chosen = self._top_k_mask(logits)
        gates = _masked_softmax(chosen, logits)
        if deviation is not None and self.k < self.num_experts:
            shares = prob_in_top_k(clean, logits, deviation, self.k)
        else:
            shares = tf.cast(gates > 0, tf.float32)
        return Routing(gates, gates, tf.reduce_sum(shares, 0), tf.constant(0.0))

    def balance_loss(self, importance: tf.Tensor, load: tf.Tensor) -> tf.Tensor:
        return self.loss_coef * (cv_squared(importance) + cv_squared(load))


class SwitchGating(Gating):
    """Switch routing (Fedus et al., 2021): the top expert, with its probability as the gate.

    The loss is `experts * sum(share of the rows * mean probability)`, which is 1 when all are even.
    The z-loss, `logsumexp(logits)**2` for each row, keeps logits small (Zoph et al., 2022).
    """

    def __init__(
        self, input_size: int, num_experts: int, loss_coef: float = 0.01, z_loss_coef: float = 0.001
    ) -> None:
        super().__init__(input_size, num_experts, 1, loss_coef)
        self._z_loss_coef = z_loss_coef

    def call(self, x: tf.Tensor) -> Routing:
        logits = self.router(x)
        probs, chosen = tf.nn.softmax(logits), tf.cast(self._top_k_mask(logits), tf.float32)
        z_loss = tf.reduce_sum(tf.square(tf.reduce_logsumexp(logits, 1)))
        return Routing(probs * chosen, probs, tf.reduce_sum(chosen, 0), self._z_loss_coef * z_loss)

    def balance_loss(self, importance: tf.Tensor, load: tf.Tensor) -> tf.Tensor:
        probs, shares = (tf.math.divide_no_nan(x, tf.reduce_sum(x)) for x in (importance, load))
        return self.loss_coef * tf.cast(tf.size(load), tf.float32) * tf.reduce_sum(probs * shares)


class BiasBalancedGating(Gating):
    """Auxiliary-loss-free load balancing (Wang et al., 2024), by a bias on the top-k choice.

    A row goes to the `k` experts with the highest `sigmoid(logit) + bias`. Its gates are those
    sigmoids, without the bias, scaled to sum to 1 if there are several. The gradient of each bias
    is its expert's excess of rows, so Adam lowers a busy one's by about the learning rate a step.
    """

    def __init__(
        self, input_size: int, num_experts: int, k: int = 2, loss_coef: float = 0.01
    ) -> None:
        super().__init__(input_size, num_experts, k, loss_coef)
        self.bias = self.add_weight((num_experts,), "zeros", name="bias")

    def call(self, x: tf.Tensor) -> Routing:
        logits, bias = self.router(x), tf.convert_to_tensor(self.bias)
        chosen = self._top_k_mask(tf.sigmoid(logits) + bias)
        if self.k == 1:  # Scaled to 1, the gate would teach the router nothing.
            gates = tf.sigmoid(logits) * tf.cast(chosen, tf.float32)
        else:
            gates = _masked_softmax(chosen, tf.math.log_sigmoid(logits))
        load = tf.reduce_sum(tf.cast(chosen, tf.float32), 0)
        zero = bias - tf.stop_gradient(bias)  # It has the gradient, and adds nothing to the loss.
        penalty = self.loss_coef * tf.reduce_sum(zero * (load - tf.reduce_mean(load)))
        return Routing(gates, gates, load, penalty)


def cv_squared(x: tf.Tensor) -> tf.Tensor:
    """The squared coefficient of variation: the variance over the squared mean."""
    mean = tf.reduce_mean(x)
    return tf.reduce_mean(tf.square(x - mean)) / (tf.square(mean) + 1e-10)


def prob_in_top_k(clean: tf.Tensor, noisy: tf.Tensor, deviation: tf.Tensor, k: int) -> tf.Tensor:
    """For each logit, the chance of being among its row's `k` best if its noise alone were new."""
    best = tf.math.top_k(noisy, k + 1).values
    last_in, first_out = best[:, k - 1 : k], best[:, k:]
    threshold = tf.where(noisy > first_out, first_out, last_in)
    return (1 + tf.math.erf((clean - threshold) / (deviation * math.sqrt(2)))) / 2


def _masked_softmax(chosen: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(tf.where(chosen, logits, -1e30)) * tf.cast(chosen, tf.float32)
