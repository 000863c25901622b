"""Follows each weight through the graph of a traced forward pass."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

_COPYING = {"Cast", "EnsureShape", "Identity", "IdentityN", "ReadVariableOp"}
_RESHAPING = {"ExpandDims", "Reshape", "Squeeze", "StridedSlice"}
_WITHOUT_GRADIENT = {"OnesLike", "Shape", "ShapeN", "StopGradient", "ZerosLike"}


class Edge(NamedTuple):
    """An edge of the graph: input number `slot` of `op`, and the output that it leads to."""

    op: tf.Operation
    slot: int
    result: tf.Tensor

    @property
    def tensor(self) -> tf.Tensor:
        return self.op.inputs[self.slot]

    @property
    def other(self) -> tf.Tensor:
        """The other operand of two."""
        return self.op.inputs[1 - self.slot]

    @property
    def is_view(self) -> bool:
        """Whether the result has the same numbers in the same order."""
        size = self.tensor.shape.num_elements()
        is_whole = size is not None and size == self.result.shape.num_elements()
        is_reshaped = self.op.type in _RESHAPING and (self.op.type != "StridedSlice" or is_whole)
        return self.op.type in _COPYING or is_reshaped


class ForwardPass:
    """The part of the graph being traced through which `logits` is differentiable."""

    def __init__(self, logits: tf.Tensor, weights: Mapping[str, tf.Variable]) -> None:
        captured = {id(outer): inner for outer, inner in logits.graph.captures}
        self._handles = {name: captured.get(id(w.handle)) for name, w in weights.items()}
        self._edges: dict[Any, list[Edge]] = collections.defaultdict(list)
        waiting, seen = [logits], set()
        while waiting:
            for edge in _edges_into(waiting.pop()):
                if (key := (edge.op, edge.slot)) not in seen:
                    seen.add(key)
                    self._edges[edge.tensor.ref()].append(edge)
                    waiting.append(edge.tensor)

    def destinations(self, weight: str) -> Iterator[tuple[Edge, bool]]:
        """The operations that compute with a weight, and whether each gets it transposed."""
        handle = self._handles[weight]
        waiting = [] if handle is None else [(handle, False)]
        while waiting:
            tensor, is_transposed = waiting.pop(0)
            for edge in self._edges[tensor.ref()]:
                if edge.op.type in _COPYING or (edge.is_view and not is_transposed):
                    waiting.append((edge.result, is_transposed))
                elif _is_matrix_transpose(edge):
                    waiting.append((edge.result, not is_transposed))
                else:
                    yield edge, is_transposed

    def next_operation(self, tensor: tf.Tensor) -> Edge | None:
        """Returns the first operation to change the tensor's values, if that is their only use."""
        while len(edges := self._edges[tensor.ref()]) == 1:
            if not edges[0].is_view:
                return edges[0]
            tensor = edges[0].result
        return None

    def outside(self, tensor: tf.Tensor) -> tf.Tensor:
        """The result of a `tf.custom_gradient` as its caller has it. Only that gets a gradient."""
        edges = self._edges[tensor.ref()]
        return edges[0].result if [edge.op.type for edge in edges] == ["IdentityN"] else tensor


def _edges_into(tensor: tf.Tensor) -> list[Edge]:
    op = tensor.op
    if op.type == "IdentityN":
        return [Edge(op, tensor.value_index, tensor)]
    inputs = [] if op.type in _WITHOUT_GRADIENT else op.inputs
    return [
        Edge(op, slot, tensor)
        for slot, x in enumerate(inputs)
        if not (x.dtype.is_integer or x.dtype.is_bool)
    ]


def _is_matrix_transpose(edge: Edge) -> bool:
    return edge.op.type == "Transpose" and list(tf.get_static_value(edge.op.inputs[1])) == [1, 0]
