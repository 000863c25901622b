"""What `T2TModel.call` adds around bottom, body, top and loss; and ensembles."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.layers import dropout
from t2t_lite.layers.base import named_weights
from t2t_lite.models.ensemble import Ensemble
from t2t_lite.models.transformer import Transformer
from tests.support import ids, tiny_model

BATCH = {"inputs": ids(3, 4), "targets": ids(5, 2, seed=1)}
DOUBLED = {name: np.concatenate([rows, rows]) for name, rows in BATCH.items()}


class OwnLoss(Transformer):
    def loss(self, logits, targets, smoothing):
        total, count = super().loss(logits, targets, smoothing)
        return total + 7 * count, count


class LossInBody(Transformer):
    def body(self, features):
        return super().body(features), {"training": 3.0}


def run(model, batch, logits_for):
    with dropout.key_scope(tf.constant([1, 2], tf.int64)):
        logits, losses = model(batch, training=True, logits_for=logits_for)
    return logits, float(losses["training"])


@pytest.mark.parametrize("cls", [Transformer, OwnLoss, LossInBody])
def test_rdrop_adds_the_mean_divergence_to_any_loss_in_a_training_step_only(cls, monkeypatch):
    monkeypatch.setitem(registry.MODELS._entries, "mine", cls)
    model = tiny_model("consistency=2,layer_prepostprocess_dropout=0.3", "mine")
    logits, plain = run(model, DOUBLED, "all")
    log_probs = tf.nn.log_softmax(logits).numpy()
    divergences = (np.exp(log_probs) * (log_probs - np.roll(log_probs, 2, 0))).sum(2)
    mean = divergences[DOUBLED["targets"] > 0].mean()
    assert mean > 0.01
    assert run(model, BATCH, "none") == (None, pytest.approx(plain + 2 * mean, rel=1e-4))


def test_an_ensemble_adds_no_weights_and_averages_its_members_probabilities():
    members = [tiny_model(), tiny_model("num_hidden_layers=2")]
    ensemble = Ensemble(members)
    assert len(named_weights(ensemble)) == sum(len(named_weights(each)) for each in members)
    wanted = np.mean([tf.nn.softmax(member(BATCH)[0]) for member in members], 0)
    np.testing.assert_allclose(np.exp(ensemble(BATCH)[0]), wanted, atol=1e-6)
