"""As `--t2t_usr_dir`, replaces our dropout with TensorFlow's, which samples each element."""

import tensorflow as tf

from t2t_lite.layers import dropout


def call(self: dropout.Dropout, x: tf.Tensor, training: bool = False) -> tf.Tensor:
    if not training or not self._dropped:
        return x
    return tf.nn.experimental.stateless_dropout(x, self._dropped / 256, dropout.next_key())


dropout.Dropout.call = call
