"""What a user's own `body` gets for free, and what it is warned of."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.training.setup.planning import model_of_set
from t2t_lite.training.step import TrainStep
from tests.support import ids, tiny_model

BATCH = {"inputs": ids(3, 4), "targets": ids(5, 2)}


@registry.register_model
class MakesLayersInBody(T2TModel):
    def body(self, features):
        return keras.layers.Dense(self.hparams.hidden_size)(features["targets"])


@registry.register_model
class LooksAhead(T2TModel):
    def body(self, features):
        return tf.cumsum(features["targets"], axis=1, reverse=True)


@registry.register_model
class WithExtraLoss(T2TModel):
    def body(self, features):
        return features["targets"], {"extra": tf.constant(100.0)}


@registry.register_model
class WithKerasDropout(T2TModel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.dropout = keras.layers.Dropout(0.5)

    def body(self, features):
        return self.dropout(features["targets"])


def test_layers_made_in_the_body_are_refused():
    with pytest.raises(UserError, match="Make them in __init__"):
        tiny_model(name="makes_layers_in_body")


def test_a_body_that_sees_the_future_is_warned(caplog):
    tiny_model(name="with_extra_loss")
    assert not caplog.text
    tiny_model(name="looks_ahead")
    assert "Make it causal" in caplog.text


def test_extra_losses_are_trained_on():
    assert 100 < TrainStep(tiny_model(name="with_extra_loss"), 0)([BATCH], 0.0, 0).loss < 110


def test_keras_dropout_depends_on_the_step_alone():
    model = tiny_model(name="with_keras_dropout")
    step = TrainStep(model, seed=0)
    losses = [step([BATCH], 0.0, number).loss for number in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1]
    assert list(named_weights(model)) == ["shared/embedding/table"]
    np.testing.assert_array_equal(model(BATCH)[0], model(BATCH)[0])


def test_a_set_of_ones_own_is_for_the_body_that_names_it(monkeypatch):
    for name in ("lstm_mine", "resnet_mine"):
        monkeypatch.setitem(registry.HPARAMS_SETS._entries, name, registry.HPARAMS_SETS["basic_1"])
    monkeypatch.setattr(LooksAhead, "usual_hparams_set", "lstm_mine")
    names = "lstm_mine", "resnet_mine", "resnet_lite", "attention_lm_moe_base"
    assert list(map(model_of_set, names)) == ["looks_ahead", None, "resnet", "attention_lm_moe"]


def test_a_misspelt_choice_is_refused():
    model = tiny_model()
    with pytest.raises(UserError, match="beam_rule"):
        model.infer(BATCH, beam_size=2, beam_rule="hubb")
    with pytest.raises(ValueError, match="logits_for must"):
        model(BATCH, logits_for="None")
