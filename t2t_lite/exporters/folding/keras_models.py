"""Folds the batch norms of a functional or sequential Keras model."""

import collections
from typing import Any

import keras
import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.exporters.folding import layers, scale_shift
from t2t_lite.layers.base import sublayers

__all__ = ["fold_batch_norms"]


def fold_batch_norms(model: keras.Model) -> keras.Model:
    """Returns an equivalent model for inference, made of built-in Keras layers.

    The original stays as it is. Layers that need no change belong to both models.
    """
    if _graph_of(model) is None:
        raise UserError(
            "Only a functional model, or a built sequential one, shows its layers' order."
        )
    counts: collections.Counter[str] = collections.Counter()
    result = _fold_model(model, counts)
    scale_shift.log_counts(counts["folded"], counts["other"])
    return result


def _graph_of(layer: Any) -> Any:
    """Returns a model's functional graph, or None. Keras has no public API for the graph."""
    graph = layer._functional if isinstance(layer, keras.Sequential) else layer  # noqa: SLF001
    return graph if isinstance(graph, keras.Model) and hasattr(graph, "_nodes_by_depth") else None


def _fold_model(model: keras.Model, counts: collections.Counter[str]) -> keras.Model:
    graph = _graph_of(model)
    nodes = [node for level in graph._nodes_by_depth.values() for node in level]  # noqa: SLF001
    runs = collections.Counter(id(node.operation) for node in nodes)
    consumers = collections.Counter(id(x) for node in nodes for x in node.input_tensors)
    consumers.update(map(id, graph.outputs))
    producers = {id(x): node for node in nodes for x in node.outputs}
    # A norm called with `training=True` has no fixed statistics.
    training = {id(node.operation) for node in nodes if node.arguments.kwargs.get("training")}
    new: dict[int, Any] = {}
    norms = set()
    for node in nodes:
        layer = node.operation
        if id(layer) in new or id(layer) in training:
            continue
        if _graph_of(layer) and any(map(layers.is_norm, sublayers(layer).values())):
            new[id(layer)] = _fold_model(layer, counts)
        elif layers.is_norm(layer):
            x = node.input_tensors[0]
            producer, axes = producers[id(x)], layers.axes_after_channels(layer, x.ndim)
            source, affine = producer.operation, layers.affine(layer)
            is_alone = consumers[id(x)] == runs[id(source)] == runs[id(layer)] == 1
            same = {"name": layer.name, "dtype": layer.dtype_policy.name}
            if (
                is_alone
                and layers.is_linear(source)
                and layers.axes_after_channels(source, x.ndim) == axes
            ):
                new[id(source)] = _fold_into(source, affine, producer.input_tensors[0].shape)
                new[id(layer)] = keras.layers.Identity(**same)
                counts["folded"] += 1
            else:
                factor, shift = (each.tolist() for each in affine.broadcast(axes))
                new[id(layer)] = keras.layers.Rescaling(factor, shift, **same)
                counts["other"] += 1
            norms.add(id(new[id(layer)]))

    def call(layer: Any, *arguments: Any, **named: Any) -> Any:
        if id(layer) in norms:  # It has no use for `training` or `mask`.
            return layer(arguments[0] if arguments else named["inputs"])
        return layer(*arguments, **named)

    copy = keras.models.clone_model(
        graph, clone_function=lambda layer: new.get(id(layer), layer), call_function=call
    )
    copy.name = model.name
    return copy


def _fold_into(layer: Any, affine: scale_shift.ScaleShift, input_shape: tuple) -> Any:
    copy = type(layer).from_config(layer.get_config() | {"use_bias": True})
    copy.build(input_shape)
    earlier = [np.asarray(layer.depthwise_kernel)] if hasattr(layer, "pointwise_kernel") else []
    bias = affine.fold_bias(layer.bias)
    copy.set_weights([*earlier, layers.scaled_kernel(layer, affine.factor), bias])
    return copy
