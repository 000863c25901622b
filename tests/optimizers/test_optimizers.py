import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.optimizers.from_keras import optimizer_class
from t2t_lite.optimizers.muon import orthogonalize
from t2t_lite.optimizers.schedules import Progress, make_schedule
from tests.support import recorded

RATES = recorded("learning_rate")


def trajectory(optimizer, name, start, gradients, changes=""):
    weight = tf.Variable(start, dtype=tf.float32)
    hparams = registry.hparams("basic_1").parse(changes).parse(f"optimizer={optimizer}")
    instance = optimizer_class(optimizer)(hparams, {name: weight})
    for step, gradient in enumerate(gradients):
        instance.apply(
            {name: tf.constant(gradient, tf.float32)}, tf.constant(0.1), tf.constant(step)
        )
    return weight.numpy()


@pytest.mark.parametrize("name", RATES["learning_rate"])
def test_schedules_are_t2ts(name):
    rate = make_schedule(registry.hparams(name))
    found = [rate(Progress(step, 10**7)) for step in RATES["steps"]]
    np.testing.assert_allclose(found, RATES["learning_rate"][name], rtol=1e-5)


def test_the_budget_schedule_rises_holds_and_ends_with_the_budget():
    changes = "learning_rate_schedule=budget,learning_rate_hold_fraction=0.4"
    rate = make_schedule(registry.hparams("basic_1").parse(changes))
    found = [rate(Progress(step, 10_000)) for step in (0, 500, 1000, 5000, 7500, 9999)]
    np.testing.assert_allclose(found, [0, 0.5, 1, 1, 0.5, 0], atol=1e-3)


def test_an_unknown_factor_is_refused():
    with pytest.raises(UserError, match="Did you mean rsqrt_decay"):
        make_schedule(
            registry.hparams("basic_1").parse("learning_rate_schedule=constant*sqrt_decay")
        )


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


@pytest.mark.parametrize(("name", "kept"), [("embedding/table", 0.95), ("kernel", 1), ("bias", 1)])
def test_muon_has_a_decay_for_embeddings_alone(name, kept):
    ones, changes = np.ones((2, 2)), "optimizer_muon_embedding_decay=0.5"
    np.testing.assert_allclose(trajectory("muon", name, ones, [0 * ones], changes), kept)


GRADIENTS = np.random.default_rng(0).normal(size=(6, 3, 4))
START = np.random.default_rng(1).normal(size=(3, 4))


@pytest.mark.parametrize(
    ("optimizer", "changes", "peer", "options"),
    [
        ("momentum", "", "SGD", {"momentum": 0.9}),
        (
            "momentum",
            "optimizer_momentum_nesterov=true",
            "SGD",
            {"momentum": 0.9, "nesterov": True},
        ),
        (
            "adam_w",
            "",
            "AdamW",
            {"weight_decay": 0.01, "beta_1": 0.85, "beta_2": 0.997, "epsilon": 1e-6},
        ),
        ("adafactor", "", "Adafactor", {"relative_step": False}),
    ],
)
def test_an_optimizer_agrees_with_that_of_keras(optimizer, changes, peer, options):
    weight, theirs = (
        keras.Variable(START, dtype="float32"),
        getattr(keras.optimizers, peer)(0.1, **options),
    )
    for gradient in GRADIENTS:
        theirs.apply([tf.constant(gradient, tf.float32)], [weight])
    np.testing.assert_allclose(
        trajectory(optimizer, "kernel", START, GRADIENTS, changes), weight, atol=1e-5
    )


def test_adafactor_with_all_its_savings_off_is_adam_without_momentum():
    settings = (
        "factored=false multiply_by_parameter_scale=false clipping_threshold=0 decay_type=adam"
    )
    changes = ",".join(f"optimizer_adafactor_{setting}" for setting in settings.split())
    adam = "optimizer_adam_beta1=0,optimizer_adam_beta2=0.999,optimizer_adam_epsilon=1e-12"
    found = (
        trajectory(o, "kernel", START, GRADIENTS, c)
        for o, c in [("adafactor", changes), ("adam", adam)]
    )
    np.testing.assert_allclose(*found, atol=1e-4)


def test_adafactor_keeps_a_row_and_a_column():
    weights = {"table": tf.Variable(tf.zeros([50, 8]))}
    slots = optimizer_class("adafactor")(registry.hparams("basic_1"), weights).slots
    assert {name: slot.shape for name, slot in slots.items()} == {
        "table/rows": [50],
        "table/columns": [8],
    }


@pytest.mark.parametrize("case", range(3))
def test_yellowfin_follows_the_recorded_trajectory(case):
    problem = recorded("yellowfin")
    run, hparams = problem["cases"][case], registry.hparams("basic_1")
    arguments = dict(run["arguments"])
    clip = arguments.pop("clip_thresh", np.inf)
    hparams.optimizer_yellowfin_momentum = 0.0  # The original's start.
    for name, value in arguments.items():
        hparams.set_hparam(
            f"optimizer_yellowfin_{name}".replace("curvature_window_width", "window"), value
        )
    x = tf.Variable(problem["x0"])
    optimizer = optimizer_class("yellowfin")(hparams, {"x": x})
    apply = tf.function(optimizer.apply, autograph=False)
    for step in range(50):
        gradient = problem["a"] * (x - problem["target"])
        apply(
            {"x": gradient * min(1, clip / np.linalg.norm(gradient))},
            tf.constant(1.0),
            tf.constant(step),
        )
        np.testing.assert_allclose(x, run["x"][step], atol=1e-4)
        for ours, theirs in {"rate": "lr", "momentum": "momentum"}.items():
            assert optimizer.slots[f"yellowfin/{ours}"].numpy() == pytest.approx(
                run[theirs][step], rel=2e-3, abs=1e-6
            )


@pytest.mark.parametrize("optimizer", ["adafactor", "yellowfin"])
def test_gradients_of_zero_and_with_few_rows_do_no_harm(optimizer):
    sparse = GRADIENTS * np.array([1, 0, 0])[:, None] * 1e5
    found = trajectory(optimizer, "table", START, [0 * START, *sparse, 0 * START, 1e-30 * START])
    assert np.isfinite(found).all() and (found[0] != START[0]).all()
    np.testing.assert_allclose(found[1:], START[1:], atol=1e-6)
