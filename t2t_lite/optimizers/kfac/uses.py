"""Recognises what an operation does with a weight."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from t2t_lite.optimizers.kfac.graph import Edge


class Product(NamedTuple):
    """Rows of inputs times the weight as a matrix, or times its transpose.

    Attributes:
        kind: `dense`, `embedding` or `convolution`.
        sides: The weight's shape as a matrix.
        inputs: `[rows, depth]`; or ids `[rows]`, which stand for one-hot rows.
        output: The result, whose last axes are the matrix's other side.
        rows_of: Puts the axes of the output, or of its gradient, in that order.
        bias: The weight that is added to the output, if one belongs to this product.
    """

    kind: str
    sides: tuple[int, int]
    inputs: tf.Tensor
    output: tf.Tensor
    is_transposed: bool = False
    rows_of: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    bias: str | None = None


class Elementwise(NamedTuple):
    """A use in which each element of the weight meets numbers of its own.

    Attributes:
        squares: From the output's gradient to the sum of each position's squared gradient of the
            weight.
    """

    kind: str
    output: tf.Tensor
    squares: Callable[[tf.Tensor], tf.Tensor]


Use = Product | Elementwise


def recognise(edge: Edge, is_transposed: bool, weight: tf.Variable) -> Use | None:
    op = edge.op.type
    if op in ("GatherV2", "ResourceGather"):
        return _lookup(edge, is_transposed, weight)
    if op in ("BatchMatMulV2", "BatchMatMulV3", "MatMul", "Einsum"):
        return _dense(edge, is_transposed)
    if is_transposed:
        return None
    if op in ("Conv2D", "DepthwiseConv2dNative"):
        is_usual = edge.slot == 1 and edge.op.get_attr("data_format") == b"NHWC"
        return _convolution(edge) if is_usual else None
    if op in ("AddV2", "BiasAdd", "Mul", "Sub"):
        return _scale_or_shift(edge)
    if op.startswith("FusedBatchNorm"):  # Its positions depend on each other.
        return Elementwise("normalisation", edge.tensor, tf.square)
    return None


def _lookup(edge: Edge, is_transposed: bool, weight: tf.Variable) -> Product | None:
    op = edge.op
    is_direct = op.type == "ResourceGather"
    if op.get_attr("batch_dims") or not (is_direct or tf.get_static_value(op.inputs[2]) == 0):
        return None
    count, *rest = weight.shape if is_direct else edge.tensor.shape
    sides = (math.prod(rest), count) if is_transposed else (count, math.prod(rest))
    return Product("embedding", sides, tf.reshape(op.inputs[1], [-1]), edge.result, is_transposed)


def _dense(edge: Edge, is_transposed: bool) -> Product | None:
    """Any contraction that sums over the first axes of the weight, or over the last."""
    if len(edge.op.inputs) != 2 or not edge.tensor.shape.is_fully_defined():
        return None
    *operands, result = _axes(edge.op)
    own, given = operands[edge.slot], operands[1 - edge.slot]
    sizes = dict(zip(own[::-1], edge.tensor.shape[::-1], strict=False))
    if edge.op.type != "Einsum" and math.prod(edge.tensor.shape[:-2]) > 1:
        return None  # A stack of matrices.
    summed = "".join(axis for axis in own if axis not in result)
    kept = "".join(axis for axis in own if axis not in given)
    if not summed or own not in (summed + kept, kept + summed):
        return None
    rows = "".join(axis for axis in result if axis not in kept)
    depth, width = (math.prod(sizes[axis] for axis in axes) for axes in (summed, kept))
    is_transposed ^= own != summed + kept
    return Product(
        "dense",
        (width, depth) if is_transposed else (depth, width),
        tf.reshape(_permute(edge.other, given, rows + summed), [-1, depth]),
        edge.result,
        is_transposed,
        lambda y: _permute(y, result, rows + kept),
    )


def _axes(op: tf.Operation) -> list[str]:
    """The axes of a product's two operands and of its result, as `tf.einsum` writes them."""
    if op.type == "Einsum":
        return op.get_attr("equation").decode().replace("->", ",").split(",")
    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    first, second = (-1 if op.get_attr(flag) else 1 for flag in flags)
    return ["ij"[::first], "jk"[::second], "ik"]


def _permute(x: tf.Tensor, axes: str, wanted: str) -> tf.Tensor:
    lead = "" if "..." in axes else "..."
    return x if axes == wanted else tf.einsum(f"{lead}{axes}->{lead}{wanted}", x)


def _convolution(edge: Edge) -> Use | None:
    op, x, (height, width, depth, outputs) = edge.op, edge.other, edge.tensor.shape
    strides, rates, padding = map(op.get_attr, ("strides", "dilations", "padding"))
    if padding == b"EXPLICIT":
        x, padding = tf.pad(x, tf.reshape(op.get_attr("explicit_paddings"), [4, 2])), b"VALID"
    x = tf.cast(x, tf.float32)
    if op.type == "DepthwiseConv2dNative":

        def squares(dy: tf.Tensor) -> tf.Tensor:
            return tf.nn.depthwise_conv2d_backprop_filter(
                x * x, edge.tensor.shape, dy * dy, strides, padding.decode(), dilations=rates
            )

        return Elementwise("depthwise", edge.result, squares)
    if x.shape[3] != depth:  # It is in groups.
        return None
    patches = tf.image.extract_patches(x, [1, height, width, 1], strides, rates, padding.decode())
    sides = height * width * depth, outputs
    return Product("convolution", sides, tf.reshape(patches, [-1, sides[0]]), edge.result)


def _scale_or_shift(edge: Edge) -> Elementwise | None:
    shape, rank = edge.tensor.shape, edge.result.shape.rank
    if rank is None or not shape.is_fully_defined():
        return None
    if edge.op.type == "BiasAdd" and edge.op.get_attr("data_format") != b"NHWC":
        return None
    aligned = [1] * (rank - shape.rank) + shape.as_list()
    positions = [axis for axis, size in enumerate(aligned) if size == 1]
    is_scale = edge.op.type == "Mul"

    def squares(dy: tf.Tensor) -> tf.Tensor:
        each = dy * tf.cast(edge.other, tf.float32) if is_scale else dy
        return tf.reduce_sum(tf.square(each), positions)

    return Elementwise("scale" if is_scale else "shift", edge.result, squares)
