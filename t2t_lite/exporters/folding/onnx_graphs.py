"""Folds the batch norms of an ONNX model, in place."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from t2t_lite.exporters.folding import scale_shift
from t2t_lite.exporters.folding.scale_shift import ScaleShift

_INITIALIZERS_APART_FROM_INPUTS = 4  # The first version of the format to allow that.


def fold(model: onnx.ModelProto) -> None:
    folder = _GraphFolder(model)
    folder.fold(model.graph, {})
    folder.drop_orphans()
    model.ir_version = max(model.ir_version, _INITIALIZERS_APART_FROM_INPUTS)
    scale_shift.log_counts(folder.folded, folder.others)


class _GraphFolder:
    """Folds a graph and its subgraphs. New constants get new names, as old ones may be shared."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.folded = self.others = 0
        self._root, self._consumers = model.graph, _consumers(model.graph)
        self._taken = set(self._consumers)
        for graph in _graphs(model.graph):
            self._taken |= {x.name for x in (*graph.input, *graph.initializer)}
            self._taken |= {name for node in graph.node for name in node.output}
        self._types = {
            x.name: x.type.tensor_type
            for graph in _graphs(onnx.shape_inference.infer_shapes(model).graph)
            for x in (*graph.input, *graph.value_info, *graph.output)
        }

    def fold(self, graph: Any, outer: dict[str, Any]) -> None:
        constants = outer | {x.name: x for x in graph.initializer}
        producers: dict[str, Any] = {}
        nodes = []
        for node in graph.node:
            for inner in _inner_graphs(node):
                self.fold(inner, constants)
            if _is(node, "Constant") and node.attribute[0].name == "value":
                constants[node.output[0]] = node.attribute[0].t
            if _is(node, "Identity") and node.input[0] in constants:
                constants[node.output[0]] = constants[node.input[0]]
            affine = _affine(node, constants)
            if affine is None:
                nodes.append(node)
            elif source := self._fold_into_producer(graph, node, affine, producers, constants):
                self.folded += 1
                source.output[0] = node.output[0]
                producers[node.output[0]] = source
                continue
            else:
                self.others += 1
                nodes += self._scale_and_shift(graph, node, affine, constants)
            producers |= dict.fromkeys(nodes[-1].output, nodes[-1])
        copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
        del graph.node[:]
        graph.node.extend(copies)

    def _fold_into_producer(
        self, graph: Any, norm: Any, affine: ScaleShift, producers: dict, constants: dict
    ) -> Any:
        """Folds the norm into the node before it. Returns that node, or None if it cannot."""

        def sole(name: str) -> Any:
            return producers.get(name) if self._consumers[name] == 1 else None

        last = node = sole(norm.input[0])
        bias_name = node.input[2] if node and len(node.input) > 2 else ""
        if node and _is(node, "Add"):  # A dense layer may be a product and then a sum.
            product, bias_name = sorted(node.input, key=constants.__contains__)
            node = sole(product) if sole(product) and _is(sole(product), "MatMul") else None
        if not node or not _is(node, "Conv", "ConvTranspose", "Gemm", "MatMul"):
            return None
        if not {node.input[1], bias_name} <= {*constants, ""}:
            return None
        kernel = numpy_helper.to_array(constants[node.input[1]])
        if _is(node, "MatMul") and (kernel.ndim, self._rank(node.input[0])) != (2, 2):
            return None
        bias = numpy_helper.to_array(constants[bias_name]) if bias_name else None
        if bias is not None:
            bias = bias * _attributes(node).get("beta", 1.0)
        scaled = self._add(
            graph, _scale_kernel(node, kernel, affine.factor), kernel.dtype, constants
        )
        shifted = self._add(graph, affine.fold_bias(bias), kernel.dtype, constants)
        if last is node:
            node.input[:] = [node.input[0], scaled, shifted]
            node.op_type = node.op_type.replace("MatMul", "Gemm")
            for attribute in node.attribute:
                if attribute.name == "beta":
                    attribute.f = 1.0
        else:
            node.input[1], last.input[:] = scaled, [node.output[0], shifted]
        return last

    def _scale_and_shift(self, graph: Any, norm: Any, affine: ScaleShift, constants: dict) -> list:
        x, y, rank = norm.input[0], norm.output[0], self._rank(norm.input[0])
        kind = self._types[x].elem_type if x in self._types else constants[norm.input[1]].data_type
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        shaped = affine.broadcast(1 if rank is None else max(rank - 2, 0))
        factor, shift = (self._add(graph, each, dtype, constants) for each in shaped)
        product, flat, total, shape = (self._name() for _ in range(4))
        steps = [("Mul", [x, factor], product), ("Add", [product, shift], y)]
        if rank is None:  # It is then worked on as [batch, channels, the rest].
            three = self._add(graph, np.array([0, 0, -1]), np.int64, constants)
            steps = [
                ("Reshape", [x, three], flat),
                ("Mul", [flat, factor], product),
                ("Add", [product, shift], total),
                ("Shape", [x], shape),
                ("Reshape", [total, shape], y),
            ]
        return [helper.make_node(op, inputs, [output]) for op, inputs, output in steps]

    def _rank(self, name: str) -> int | None:
        known = name in self._types and self._types[name].HasField("shape")
        return len(self._types[name].shape.dim) if known else None

    def _name(self) -> str:
        names = (f"folded_{number}" for number in itertools.count(len(self._taken)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _add(self, graph: Any, array: np.ndarray, dtype: Any, constants: dict) -> str:
        tensor = numpy_helper.from_array(array.astype(dtype), self._name())
        graph.initializer.append(tensor)
        constants[tensor.name] = tensor
        return tensor.name

    def drop_orphans(self) -> None:
        """Removes the constants that are no longer used after folding."""
        while orphans := set(self._consumers) - set(now := _consumers(self._root)):
            self._consumers = now
            for graph in _graphs(self._root):
                for entries in (graph.initializer, graph.input, graph.value_info):
                    for entry in [x for x in entries if x.name in orphans]:
                        entries.remove(entry)
                for node in [x for x in graph.node if set(x.output) <= orphans]:
                    graph.node.remove(node)


def _affine(node: Any, constants: dict) -> ScaleShift | None:
    """Returns a batch norm's scale and shift, unless it trains or has non-constant statistics."""
    if not _is(node, "BatchNormalization") or not set(node.input[1:]) <= constants.keys():
        return None
    given = _attributes(node)
    if given.get("training_mode") or not given.get("spatial", 1) or any(node.output[1:]):
        return None
    scale, bias, mean, variance = (numpy_helper.to_array(constants[x]) for x in node.input[1:])
    name = node.name or node.output[0]
    return ScaleShift.from_norm(name, scale, bias, mean, variance, given.get("epsilon", 1e-5))


def _scale_kernel(node: Any, kernel: np.ndarray, factor: np.ndarray) -> np.ndarray:
    if _is(node, "ConvTranspose"):  # [inputs, outputs of a group, ...]
        groups = _attributes(node).get("group", 1)
        factors = np.repeat(factor.reshape(groups, -1), len(kernel) // groups, axis=0)
        return (kernel.T * factors.T).T
    is_first = _is(node, "Conv") or _attributes(node).get("transB")
    return (kernel.T * factor).T if is_first else kernel * factor


def _is(node: Any, *kinds: str) -> bool:
    return node.op_type in kinds and node.domain in ("", "ai.onnx")


def _attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _inner_graphs(node: Any) -> list:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in _inner_graphs(node):
            yield from _graphs(inner)


def _consumers(root: Any) -> collections.Counter[str]:
    """Counts the uses of each value: by a node in any branch or loop, or as an output."""
    counts: collections.Counter[str] = collections.Counter()
    for graph in _graphs(root):
        counts.update(name for node in graph.node for name in node.input if name)
        counts.update(output.name for output in graph.output)
    return counts
