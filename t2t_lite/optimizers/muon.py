"""Muon (Jordan et al., 2024), scaled to Adam's step size (Liu et al., 2025)."""

import collections
import math
from collections.abc import Mapping

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.adam import Adam
from t2t_lite.optimizers.optimizer import Gradients, Optimizer

# Each `a*s + b*s**3 + c*s**5` is the quintic nearest to 1 on the range that the one before leaves,
# starting from 0.01 to 1. Three such steps train as well as the usual five of one fixed quintic.
_NEWTON_SCHULZ = [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)]
_ADAM_STEP_SIZE = 0.2  # The typical root mean square of Adam's update.


@registry.register_optimizer
class Muon(Optimizer):
    """Muon orthogonalises the momentum. For a kernel `[a, b]`, gradient g and learning rate r:

        m = momentum * m + g
        w = (1 - r * weight_decay) * w - r * 0.2 * sqrt(max(a, b)) * orthogonalize(g + momentum * m)

    Embeddings, biases, norms, routers and the output layer use Adam with the same r.
    Embeddings first shrink by `r * embedding_decay`, which keeps rare tokens from drifting.
    """

    is_separable = True
    usual_rate = 0.006

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        self._momentum = hparams.optimizer_muon_momentum
        self._weight_decay = hparams.optimizer_muon_weight_decay
        self._embedding_decay = hparams.optimizer_muon_embedding_decay
        self._kernels = {name: w for name, w in weights.items() if _is_hidden_kernel(name, w)}
        self._m = self.add_slots("momentum", self._kernels)
        self._adam = Adam(hparams, {n: w for n, w in weights.items() if n not in self._kernels})
        self.slots.update(self._adam.slots)

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        for name, weight in self.weights.items():
            if self._embedding_decay and name.endswith("/table"):
                with tf.device(weight.device):
                    weight.assign(weight * (1 - learning_rate * self._embedding_decay))
        self._adam.apply(gradients, learning_rate, step)
        # Kernels of one shape and device are updated in one batch.
        by_shape = collections.defaultdict(list)
        for name, kernel in self._kernels.items():
            by_shape[tuple(kernel.shape), kernel.device].append(name)
        for (shape, device), names in by_shape.items():
            with tf.device(device):
                self._update(names, shape, gradients, learning_rate)

    def _update(
        self, names: list[str], shape: tuple, gradients: Gradients, learning_rate: tf.Tensor
    ) -> None:
        is_ensemble = names[0].endswith("kernels")  # Its first axis has a matrix for each member.
        sides = math.prod(shape[is_ensemble:-1]), shape[-1]
        kept = 1 - learning_rate * self._weight_decay
        directions = tf.stack([self._nesterov(name, gradients[name]) for name in names])
        updates = orthogonalize(tf.reshape(directions, [-1, *sides]))
        updates *= learning_rate * _ADAM_STEP_SIZE * math.sqrt(max(sides))
        updates = tf.unstack(tf.reshape(updates, directions.shape))
        for name, update in zip(names, updates, strict=True):
            self._kernels[name].assign(kept * self._kernels[name] - update)

    def _nesterov(self, name: str, gradient: tf.Tensor) -> tf.Tensor:
        momentum = self._momentum * self._m[name] + gradient
        self._m[name].assign(momentum)
        return gradient + self._momentum * momentum


def orthogonalize(x: tf.Tensor) -> tf.Tensor:
    """Newton-Schulz iteration: brings the singular values of each of `[count, a, b]` near 1."""
    is_tall = x.shape[1] > x.shape[2]
    x *= _inverse_norm(x)
    identity = tf.eye(min(x.shape[1:]))
    for number, (a, b, c) in enumerate(_NEWTON_SCHULZ):
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)  # The smaller one.
        if number == 0:  # Its norm is a closer bound on the largest singular value.
            scale = _inverse_norm(gram)
            x, gram = x * tf.sqrt(scale), gram * scale
        factor = a * identity + tf.matmul(gram, b * identity + c * gram)
        x = tf.matmul(x, factor) if is_tall else tf.matmul(factor, x)
    return x


def _inverse_norm(x: tf.Tensor) -> tf.Tensor:
    return tf.math.rsqrt(tf.reduce_sum(tf.square(x), [1, 2], keepdims=True) + 1e-20)


def _is_hidden_kernel(name: str, weight: tf.Variable) -> bool:
    gives_logits = name.startswith("targets/") or "/gating/" in name
    return name.endswith(("kernel", "kernels")) and len(weight.shape) >= 2 and not gives_logits
