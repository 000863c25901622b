"""Folds the batch norms of a `T2TModel`. The data flow is found by tracing its body."""

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2t_lite.exporters.folding import layers, scale_shift
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.models.building import instantiate
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.models.tracing import compile_function


def folded(model: T2TModel) -> T2TModel:
    """Returns a folded copy for inference only, or the model itself if it has no batch norm."""
    if not any(map(layers.is_norm, sublayers(model).values())):
        return model
    copy = instantiate(type(model), model.hparams, model.problem_hparams)
    weights = named_weights(model)
    for name, weight in named_weights(copy).items():
        weight.assign(weights[name])
    norms = [layer for layer in sublayers(copy).values() if layers.is_norm(layer)]
    sources = _foldable_producers(copy)
    for norm in norms:
        norm.call = _fold_norm(norm, sources.get(id(norm)))
    scale_shift.log_counts(len(sources), len(norms) - len(sources))
    return copy


def _fold_norm(norm: Any, source: Any) -> Callable:
    """Folds the norm into `source`, if there is one, and returns the norm's new `call`."""
    affine = layers.affine(norm)
    if source is not None:
        layers.last_kernel(source).assign(layers.scaled_kernel(source, affine.factor))
        if source.bias is not None:
            source.bias.assign(affine.fold_bias(source.bias))

    def call(x: tf.Tensor, *_: Any, **__: Any) -> tf.Tensor:
        axes = layers.axes_after_channels(norm, x.shape.rank)
        factor, shift = (tf.constant(each, x.dtype) for each in affine.broadcast(axes))
        if source is None:
            return x * factor + shift
        if source.bias is not None:
            return x
        return x + shift if axes else tf.nn.bias_add(x, shift)  # TensorFlow fuses the latter.

    return call


def _foldable_producers(model: T2TModel) -> dict[int, Any]:
    """Maps a norm's id to the linear layer that only it consumes, if each is called just once."""
    watched = [x for x in sublayers(model).values() if layers.is_norm(x) or layers.is_linear(x)]
    results = collections.defaultdict(list)

    def recording(layer: Any, call: Callable) -> Callable:
        def recorded(x: tf.Tensor, *others: Any, **named: Any) -> tf.Tensor:
            y = tf.identity(x) if layers.is_norm(layer) else call(x, *others, **named)
            results[id(layer)].append(y)
            return y

        return tf.autograph.experimental.do_not_convert(recorded)

    for layer in watched:
        layer.call = recording(layer, layer.call)
    problem = model.problem_hparams
    compile_function(model, lambda batch: model(batch)[0], signature(problem, problem.modality))
    for layer in watched:
        object.__delattr__(layer, "call")
    once = {results[id(x)][0].op: x for x in watched if len(results[id(x)]) == 1}
    sources = {}
    for op, norm in once.items():
        if layers.is_norm(norm) and layers.is_linear(source := once.get(op.inputs[0].op)):
            x = op.inputs[0]
            places = {layers.axes_after_channels(layer, x.shape.rank) for layer in (norm, source)}
            if len(x.consumers()) == 1 and len(places) == 1:
                sources[id(norm)] = source
    return sources
