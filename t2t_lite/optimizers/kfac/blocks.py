"""Blocks of the Fisher matrix: how each is estimated and inverted.

A block's `measure` gives sums over a batch. Its other methods take those per target.
"""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from t2t_lite.optimizers.kfac.registration import biases_of
from t2t_lite.optimizers.kfac.uses import Product

Tensors = Mapping[str, tf.Tensor]

_MAX_ROWS = 2048  # Input rows sampled per use. More would cost more than a convolution itself.
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # Its multiples are even, and follow no image's width.
_MIN_DAMPING = 1e-5  # Of a factor's mean eigenvalue, so that float32 can invert it.


class DiagonalBlock:
    """A diagonal block: the mean squared gradient f. Preconditioning divides by `f + damping`.

    Attributes:
        names: The weights of the block.
        shapes: Of what it measures, and of its inverses.
    """

    def __init__(self, name: str, uses: Sequence, weight: tf.Variable) -> None:
        self.names, self.shapes = [name], {"diagonal": tuple(weight.shape)}
        self.description = " and ".join(sorted({use.kind for use in uses}))

    def measure(self, uses: Sequence, deltas: Sequence[tf.Tensor]) -> Tensors:
        squares = (use.squares(delta) for use, delta in zip(uses, deltas, strict=True))
        return {"diagonal": tf.add_n([tf.reshape(x, self.shapes["diagonal"]) for x in squares])}

    def invert(self, means: Tensors, damping: float) -> Tensors:
        return {"diagonal": 1 / (means["diagonal"] + damping)}

    def precondition(self, inverses: Tensors, gradients: Tensors) -> Tensors:
        return {name: gradients[name] * inverses["diagonal"] for name in self.names}


class KroneckerBlock:
    """A Kronecker-factored block `A ⊗ G` for a matrix, whose bias is one more row.

    For one use, A is the mean of `a aᵀ` over the rows of inputs a, and G the sum of `δ δᵀ` over
    their gradients δ. Rows without a gradient are padding, and do not count. Uses and batches are
    added up as `left = Σ A tr G` and `right = Σ G tr A`, and a transposed use swaps A and G. So the
    block is `left ⊗ right / tr left`, whatever the scale of each use.

    A side that ids index, or that is longer than `largest`, keeps only its diagonal.
    """

    def __init__(self, name: str, uses: Sequence[Product], largest: int) -> None:
        self.names = [name, *biases_of(list(uses))]
        rows, columns = self._sides = uses[0].sides
        indexed = {use.is_transposed for use in uses if use.kind == "embedding"}
        self.shapes = {
            side: (size,) if size > largest or is_right in indexed else (size, size)
            for side, size, is_right in [
                ("left", rows + len(self.names) - 1, False),
                ("right", columns, True),
            ]
        }
        kinds = " and ".join(sorted({"transposed " * x.is_transposed + x.kind for x in uses}))
        self.description = kinds + " with bias" * (len(self.names) > 1)
        self.description += f", {len(uses)} uses" * (len(uses) > 1)

    def measure(self, uses: Sequence[Product], deltas: Sequence[tf.Tensor]) -> Tensors:
        terms: dict[str, list[tf.Tensor]] = {"left": [], "right": []}
        for use, at_output in zip(uses, deltas, strict=True):
            near, far = ("right", "left") if use.is_transposed else ("left", "right")
            delta = tf.reshape(use.rows_of(at_output), [-1, self._sides[far == "right"]])
            real = tf.where(tf.reduce_max(tf.abs(delta), 1) > 0)[:, 0]
            a, g = _input_covariance(use, real, self.shapes[near]), _gram(delta, self.shapes[far])
            terms[near].append(a * _trace(g))
            terms[far].append(g * _trace(a))
        return {side: tf.add_n(each) for side, each in terms.items()}

    def invert(self, means: Tensors, damping: float) -> Tensors:
        """Inverts `A + π √damping` and `G + √damping / π`, with π² the ratio of their means."""
        pi = math.sqrt(self.shapes["right"][0] / self.shapes["left"][0])
        scale = tf.math.divide_no_nan(1.0, tf.sqrt(_trace(means["left"])))
        return {
            "left": _damped_inverse(means["left"] * scale, math.sqrt(damping) * pi),
            "right": _damped_inverse(means["right"] * scale, math.sqrt(damping) / pi),
        }

    def precondition(self, inverses: Tensors, gradients: Tensors) -> Tensors:
        own = [gradients[name] for name in self.names]
        x = tf.concat([tf.reshape(g, [-1, self._sides[1]]) for g in own], 0)
        left, right = inverses["left"], inverses["right"]
        x = tf.matmul(left, x) if left.shape.rank == 2 else left[:, None] * x
        x = tf.matmul(x, right) if right.shape.rank == 2 else x * right
        parts = tf.split(x, [self._sides[0], 1], 0) if len(own) > 1 else [x]
        return {n: tf.reshape(x, g.shape) for n, x, g in zip(self.names, parts, own, strict=True)}


def _input_covariance(use: Product, real: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """The factor A: the mean outer product of the `real` input rows."""
    count = tf.size(real)
    if use.kind == "embedding":
        ids = tf.gather(use.inputs, real)
        total = tf.math.unsorted_segment_sum(tf.ones([count]), ids, shape[0])
    else:
        spread = tf.range(_MAX_ROWS, dtype=tf.float64) * _GOLDEN_RATIO % 1
        some = tf.cast(spread * tf.cast(count, tf.float64), tf.int32)
        count = tf.minimum(count, _MAX_ROWS)
        places = tf.where(tf.size(real) > _MAX_ROWS, some[:count], tf.range(count))
        rows = tf.cast(tf.gather(use.inputs, tf.gather(real, places)), tf.float32)
        extra = shape[0] - rows.shape[1]
        rows = tf.pad(rows, [[0, 0], [0, extra]], constant_values=float(bool(use.bias)))
        total = _gram(rows, shape)
    return total / tf.cast(tf.maximum(count, 1), tf.float32)


def _gram(rows: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """`rowsᵀ rows`, or its diagonal. A bias that these rows do not reach gets zeros."""
    rows = tf.pad(rows, [[0, 0], [0, shape[0] - rows.shape[1]]])
    if len(shape) == 1:
        return tf.reduce_sum(tf.square(rows), 0)
    return tf.matmul(rows, rows, transpose_a=True)


def _trace(factor: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(factor) if factor.shape.rank == 1 else tf.linalg.trace(factor)


def _damped_inverse(factor: tf.Tensor, damping: float) -> tf.Tensor:
    if factor.shape.rank == 1:
        return 1 / (factor + damping)
    size = factor.shape[0]
    added = tf.maximum(damping, _MIN_DAMPING * _trace(factor) / size)
    return tf.linalg.inv(factor + added * tf.eye(size))
