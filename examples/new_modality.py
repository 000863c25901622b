"""A problem that is not text, and a modality of your own for it: an image as square patches.

t2t-trainer --t2t_usr_dir=examples/new_modality.py --problem=count_dots --generate_data \\
    --data_dir=D --output_dir=M --model=transformer_encoder \\
    --hparams=input_modalities=inputs:image:patches
"""

import keras
import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.media_problems import ImageEncoder, MediaProblem, RealEncoder
from t2t_lite.modalities.modality import Modality


@registry.register_problem
class CountDots(MediaProblem):
    def fixed_encoders(self):
        return {"inputs": ImageEncoder(8, 8, 1), "targets": RealEncoder(mean=16, deviation=10)}

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for _ in range(2000 if dataset_split == "train" else 100):
            dots = np.random.random([8, 8]) < np.random.uniform(0, 0.5)
            yield {"inputs": np.uint8(255 * dots), "targets": dots.sum()}


@registry.register_modality("image:patches")
class Patches(Modality):
    keeps_length = False

    def __init__(self, hparams, feature, name):
        super().__init__(hparams, feature, name)
        self.patches = keras.layers.Conv2D(self.depth, 4, strides=4)

    def masked_bottom(self, data, mask):
        """From uint8 `[batch, 1, height, width, channels]` to a grid, which needs no mask."""
        return self.patches(tf.cast(data[:, 0], tf.float32) / 255), None
