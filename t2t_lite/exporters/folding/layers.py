"""Recognises batch norms, and the linear layers that they can be folded into: ours and Keras's."""

from typing import Any

import keras
import numpy as np

from t2t_lite.exporters.folding.scale_shift import ScaleShift
from t2t_lite.layers.batch_norm import BatchNorm
from t2t_lite.layers.convolution import Convolution
from t2t_lite.layers.dense import Dense


def _keras_types(kind: str) -> set[type]:
    return {getattr(keras.layers, kind.format(rank)) for rank in (1, 2, 3)}


_PLAIN = {*_keras_types("Conv{}D"), keras.layers.Dense, Convolution, Dense}
_TRANSPOSED = _keras_types("Conv{}DTranspose")
_DEPTHWISE = {keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D}
_SEPARABLE = {keras.layers.SeparableConv1D, keras.layers.SeparableConv2D}


def is_norm(layer: Any) -> bool:
    """Whether a layer is a batch norm. Here and below, subclasses do not count: they may differ."""
    return type(layer) in (BatchNorm, keras.layers.BatchNormalization)


def is_linear(layer: Any) -> bool:
    if type(layer) not in _PLAIN | _TRANSPOSED | _DEPTHWISE | _SEPARABLE:
        return False
    if any(getattr(layer, name, None) for name in ("lora_enabled", "quantization_mode", "adapter")):
        return False
    return getattr(layer, "activation", None) in (None, keras.activations.linear)


def affine(norm: Any) -> ScaleShift:
    if isinstance(norm, BatchNorm):
        return ScaleShift.from_norm(
            norm.name, norm.scale, norm.bias, norm.mean, norm.variance, norm.epsilon
        )
    scale, bias = norm.gamma if norm.scale else 1, norm.beta if norm.center else 0
    return ScaleShift.from_norm(
        norm.name, scale, bias, norm.moving_mean, norm.moving_variance, norm.epsilon
    )


def axes_after_channels(layer: Any, rank: int) -> int:
    """Counts the axes after the channels in the output of a norm or a linear layer."""
    is_first = getattr(layer, "data_format", None) == "channels_first"
    return rank - 1 - getattr(layer, "axis", 1 if is_first else -1) % rank


def last_kernel(layer: Any) -> keras.Variable:
    return layer.pointwise_kernel if type(layer) in _SEPARABLE else layer.kernel


def scaled_kernel(layer: Any, factor: np.ndarray) -> np.ndarray:
    """Returns the `last_kernel` with each output channel multiplied by its factor."""
    kernel = np.asarray(last_kernel(layer))
    if type(layer) in _DEPTHWISE:  # Its last axes are the input channel and the depth multiplier.
        return kernel * factor.reshape(kernel.shape[-2:])
    return kernel * (factor[:, None] if type(layer) in _TRANSPOSED else factor)
