"""A body that compiles quickly, for tests of the training loop rather than of a model."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout
from t2t_lite.models.t2t_model import T2TModel

NAME = "shallow"
#: The trainer's flags for it.
SHALLOW = {
    "model": NAME,
    "hparams_set": "transformer_lite",
    "hparams": "hidden_size=16,batch_size=1024,optimizer=adam,layer_prepostprocess_dropout=0.2",
}


@registry.register_model
@graph_safe
class Shallow(T2TModel):
    """Predicts a token from the one before it and from the first input."""

    def __init__(self, hparams, problem_hparams):
        super().__init__(hparams, problem_hparams)
        self.dense = Dense(hparams.hidden_size, hparams.hidden_size, name="dense")
        self.dropout = Dropout(hparams.layer_prepostprocess_dropout)

    def body(self, features):
        hidden = features["targets"] + features["inputs"][:, :1]
        rows = self.dense(tf.reshape(hidden, [-1, hidden.shape[-1]]))
        return hidden + self.dropout(tf.reshape(tf.tanh(rows), tf.shape(hidden)))
