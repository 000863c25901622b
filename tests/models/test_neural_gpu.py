import itertools

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights
from t2t_lite.training.neural_gpu_step import NeuralGpuStep
from tests import kinds

INPUTS = np.array([[[2, 3, 3, 2], [3, 3, 2, 2]], [[3, 2, 2, 0], [2, 2, 3, 0]]])
TARGETS = np.array([[4, 5, 6, 1], [6, 4, 1, 0]])


def neural_gpu(changes=""):
    usual = "diagonal_gates=false,hidden_size=8,kernel_width=3,learning_rate_schedule=constant"
    return kinds.model_and_batch("neural_gpu", "text", "text", f"{usual},{changes}")


def weights(model):
    return {name: weight.numpy() for name, weight in named_weights(model).items()}


def test_the_state_follows_the_formula_for_as_many_steps_as_a_row_is_long():
    model, _ = neural_gpu()
    own = weights(model)
    assert [own[f"layer_0/{part}/bias"][0] for part in ("reset", "update", "candidate")] == [
        1,
        1,
        0,
    ]

    def convolved(part, state):
        padded, kernel = np.pad(state, [[1, 1], [0, 0]]), own[f"layer_0/{part}/kernel"][:, 1]
        products = (padded[i : i + len(state)] @ kernel[i] for i in range(3))
        return sum(products) + own[f"layer_0/{part}/bias"]

    def gate(part, state):
        return np.clip(1.2 / (1 + np.exp(-convolved(part, state))) - 0.1, 0, 1)

    first = np.random.default_rng(0).normal(0, 2, [2, 5, 1, 8]).astype(np.float32)
    found = model.recur(tf.constant(first), tf.sequence_mask([5, 3]))
    for row, length in enumerate([5, 3]):
        state = first[row, :length, 0]
        for _ in range(length):
            update, candidate = (
                gate("update", state),
                convolved("candidate", gate("reset", state) * state),
            )
            state = update * state + (1 - update) * np.tanh(candidate)
        np.testing.assert_allclose(found[row, :length, 0], state, atol=1e-5)


def test_targets_longer_than_the_inputs_are_refused():
    with pytest.raises(UserError, match="1 examples have longer targets"):
        neural_gpu()[0].check_lengths(np.array([3, 3]), np.array([3, 4]))


def test_its_own_step_refuses_an_optimizer_that_measures_the_model():
    with pytest.raises(UserError, match="cannot run kfac"):
        NeuralGpuStep(neural_gpu("optimizer=kfac")[0])


def test_its_own_step_trains_evaluates_and_decodes():
    model, _ = neural_gpu("dropout=0.05,learning_rate_constant=0.05")
    step = NeuralGpuStep(model)
    assert all(step(INPUTS, TARGETS).gradient_norm > 0 for _ in range(120))
    before, found = weights(model), step(INPUTS, TARGETS, "evaluate")
    assert (found.gradient_norm, found.state.shape) == (None, (2, 2, 4, 8))
    assert step(INPUTS, TARGETS, "evaluate").loss == found.loss
    assert step(INPUTS, TARGETS, "evaluate", state=found.state).loss != found.loss
    decoded = step(INPUTS, mode="decode")
    np.testing.assert_array_equal(decoded.outputs, TARGETS)
    # Both rows count, each up to its first EOS: seven targets in all.
    assert decoded.loss == pytest.approx(found.loss * 7 / 2, rel=1e-4)
    np.testing.assert_equal(weights(model), before)
    assert 1 not in step(INPUTS, mode="decode", eos_cost=100).outputs
    assert step(INPUTS, mode="decode", eos_id=4).outputs.tolist() == [[4, 0, 0, 0], [6, 4, 0, 0]]


def test_gradient_noise_reaches_the_update_and_follows_the_seed():
    found = []
    for noise, seed in [(0.0, 0), (1.0, 0), (1.0, 0), (1.0, 1)]:
        model, _ = neural_gpu()
        NeuralGpuStep(model, seed=seed)(INPUTS, TARGETS, noise_param=noise)
        found.append(weights(model)["layer_0/reset/kernel"].tobytes())
    assert [a == b for a, b in itertools.pairwise(found)] == [False, True, False]
