"""Keras's networks before and after folding, as graphs. Their statistics are of random images."""

import json
import statistics
import timeit

import keras
import numpy as np
import tensorflow as tf

from t2t_lite.exporters.folding.keras_models import fold_batch_norms

SHAPE, ROUNDS = (96, 96, 3), 15


def compare(name: str) -> dict[str, str]:
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=SHAPE, classes=10)
    seen, images = np.random.default_rng(0).random((2, 16, *SHAPE), np.float32)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(seen, training=True)
    graphs = [tf.function(each, autograph=False) for each in (model, fold_batch_norms(model))]
    before, after = (graph(images).numpy() for graph in graphs)
    seconds = [
        [timeit.timeit(lambda graph=graph: graph(images).numpy(), number=1) for graph in graphs]
        for _ in range(ROUNDS)
    ]
    return {
        "": name,
        "Largest difference": f"{np.abs(before - after).max():.1e}",
        "Speed": f"{statistics.median(plain / folded for plain, folded in seconds):.2f}",
    }


if __name__ == "__main__":
    print(json.dumps({"rows": [compare(name) for name in ("ResNet50", "MobileNetV2", "Xception")]}))
