"""A model of your own, from any Keras layers: a recurrent network with attention.

t2t-trainer --t2t_usr_dir=examples/new_model.py --model=attentive_gru --data_dir=D --output_dir=M
t2t-decoder --t2t_usr_dir=examples/new_model.py --output_dir=M
"""

import keras

from t2t_lite import registry
from t2t_lite.models.t2t_model import T2TModel


@registry.register_model("attentive_gru")
class AttentiveGru(T2TModel):
    def __init__(self, hparams, problem_hparams):
        super().__init__(hparams, problem_hparams)
        self.encoder = keras.layers.GRU(hparams.hidden_size, return_sequences=True)
        self.decoder = keras.layers.GRU(hparams.hidden_size, return_sequences=True)
        self.attention = keras.layers.Attention()

    def body(self, features):
        """Vectors `[batch, length, hidden_size]` in and out. The targets come shifted right."""
        encoded = self.encoder(features["inputs"])
        decoded = self.decoder(features["targets"])
        masks = [features["targets_mask"], features["inputs_mask"]]
        return decoded + self.attention([decoded, encoded], mask=masks)
