"""The weight initializers that T2T's `initializer` hparam names."""

from typing import Any

import keras

from t2t_lite.layers.base import Initializer


def kernel_initializer(name: str, gain: float) -> Initializer:
    """Returns an initializer with a new seed per kernel. One Keras instance would repeat itself."""
    make = {
        "uniform_unit_scaling": lambda: keras.initializers.VarianceScaling(
            gain, "fan_avg", "uniform"
        ),
        "normal_unit_scaling": lambda: keras.initializers.VarianceScaling(gain, "fan_avg"),
        "orthogonal": lambda: keras.initializers.Orthogonal(gain),
        "uniform": lambda: keras.initializers.RandomUniform(-0.1 * gain, 0.1 * gain),
        "xavier": keras.initializers.GlorotUniform,
    }[name]

    def initialize(shape: Any, dtype: Any = None) -> Any:
        return make()(shape, dtype=dtype)

    return initialize
