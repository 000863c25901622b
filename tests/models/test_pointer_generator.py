"""The pointer-generator: its mixture against the formula, and its fused loss against its logits."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers import side_outputs
from tests.support import ids, tiny_model

BATCH = {"inputs": ids(6, 4), "targets": ids(3, 5, seed=1)}


def test_it_moves_the_probability_of_padding_to_the_inputs_that_it_attends_to():
    with side_outputs.collect() as side:
        expected = tf.nn.softmax(tiny_model()(BATCH)[0]).numpy()
    pointer, gate = side.attention[-1].numpy()[:, 0], expected[:, :, 0].copy()
    expected[:, :, 0] = 0
    for row, column in np.ndindex(BATCH["inputs"].shape):
        expected[row, :, BATCH["inputs"][row, column]] += gate[row] * pointer[row, :, column]
    found, is_real = tiny_model(name="pointer_generator")(BATCH)[0], BATCH["targets"] > 0
    np.testing.assert_allclose(np.exp(found)[is_real], expected[is_real], atol=1e-5)


def test_the_training_loss_and_the_search_agree_with_the_logits():
    model = tiny_model(name="pointer_generator")

    def log_probs(targets):
        scores, _ = model.target_modality.judge(model(BATCH | {"targets": targets})[0], targets)
        return np.where(targets > 0, scores, 0)

    expected = -log_probs(BATCH["targets"]).sum() / np.count_nonzero(BATCH["targets"])
    assert float(sum(model(BATCH, logits_for="none")[1].values())) == pytest.approx(expected, 1e-4)
    found = model.infer(BATCH, 2, beam_size=3)
    np.testing.assert_allclose(
        log_probs(found["outputs"].numpy()).sum(1), found["scores"], atol=1e-3
    )


@pytest.mark.parametrize(
    "change", ["softmax_bias=true", "prepend_mode=prepend_inputs_masked_attention"]
)
def test_what_it_cannot_do_is_refused(change):
    with pytest.raises(UserError, match="pointer_generator needs"):
        tiny_model(change, "pointer_generator")
