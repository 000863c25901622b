import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.optimizers.muon import orthogonalize
from t2t_lite.optimizers.schedules import Moment, schedule
from tests.support import recorded

RATES = recorded("learning_rate")


def trajectory(optimizer, name, start, gradients, changes=""):
    weight = tf.Variable(start, dtype=tf.float32)
    hparams = registry.hparams("basic_1").parse(changes)
    instance = registry.OPTIMIZERS[optimizer](hparams, {name: weight})
    for step, gradient in enumerate(gradients):
        instance.apply(
            {name: tf.constant(gradient, tf.float32)}, tf.constant(0.1), tf.constant(step)
        )
    return weight.numpy()


@pytest.mark.parametrize("name", RATES["learning_rate"])
def test_schedules_are_t2ts(name):
    rate = schedule(registry.hparams(name))
    found = [rate(Moment(step, 10**7)) for step in RATES["steps"]]
    np.testing.assert_allclose(found, RATES["learning_rate"][name], rtol=1e-5)


def test_the_budget_schedule_rises_holds_and_ends_with_the_budget():
    changes = "learning_rate_schedule=budget,learning_rate_hold_fraction=0.4"
    rate = schedule(registry.hparams("basic_1").parse(changes))
    found = [rate(Moment(step, 10_000)) for step in (0, 500, 1000, 5000, 7500, 9999)]
    np.testing.assert_allclose(found, [0, 0.5, 1, 1, 0.5, 0], atol=1e-3)


def test_an_unknown_factor_is_refused():
    with pytest.raises(UserError, match="Did you mean rsqrt_decay"):
        schedule(registry.hparams("basic_1").parse("learning_rate_schedule=constant*sqrt_decay"))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_adam_follows_its_formula_and_muon_leaves_embeddings_to_it(optimizer):
    gradients = np.random.default_rng(0).normal(size=(5, 3, 2))
    w = m = v = np.zeros((3, 2))
    for t, g in enumerate(gradients, start=1):
        m, v = 0.85 * m + 0.15 * g, 0.997 * v + 0.003 * g**2
        w = w - 0.1 * np.sqrt(1 - 0.997**t) / (1 - 0.85**t) * m / (np.sqrt(v) + 1e-6)
    found = trajectory(optimizer, "embedding/table", np.zeros((3, 2)), gradients)
    np.testing.assert_allclose(found, w, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8), (8, 8)])
@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_orthogonalizing_keeps_the_singular_vectors_and_levels_the_values(shape, scale):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    x = u @ np.diag(np.geomspace(1, 0.02, 8) * scale) @ vt
    inner = u.T @ orthogonalize(tf.constant(x[None], tf.float32))[0].numpy() @ vt.T
    np.testing.assert_allclose(inner, np.diag(np.diag(inner)), atol=1e-3)
    np.testing.assert_allclose(np.diag(inner), 1, atol=0.3)


def test_muon_steps_along_the_gradients_polar_factor():
    gradient = np.random.default_rng(0).normal(size=(4, 9))
    u, _, vt = np.linalg.svd(gradient, full_matrices=False)
    step = -trajectory("muon", "kernel", np.zeros((4, 9)), [gradient]) / (0.1 * 0.2 * 3)
    assert np.linalg.norm(step - u @ vt, 2) < 0.3


def test_muon_only_decays_a_kernel_without_gradient():
    ones, changes = np.ones((2, 2)), "optimizer_muon_weight_decay=0.5"
    np.testing.assert_allclose(trajectory("muon", "kernel", ones, [0 * ones], changes), 0.95)
