"""A mixture of experts in the place of a Transformer's feed-forward network."""

import keras
import tensorflow as tf

from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Layer
from t2t_lite.layers.rows import PackedRows, Rows

__all__: list[str] = []


class ExpertFeedForward(Layer):
    """Runs a mixture on the real tokens. In training it reports the auxiliary losses and load."""

    def __init__(self, mixture: keras.layers.Layer) -> None:
        super().__init__("experts")
        self.mixture = mixture

    def call(self, x: tf.Tensor, rows: Rows, training: bool = False) -> tf.Tensor:
        real = None if rows.is_real is None else PackedRows(rows.is_real[None])
        mixed = self.mixture(real.pack(x[None]) if real else x)
        if training:
            side_outputs.report_losses(mixed.loss, mixed.penalty)
            side_outputs.report_load(self, tf.cast(tf.reshape(mixed.counts, [-1]), tf.float32))
        return real.unpack(mixed.output)[0] if real else mixed.output
