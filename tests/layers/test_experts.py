"""Gatings against T2T's recorded numbers, and mixtures against dense formulas in NumPy."""

import functools
import math

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.layers import dropout, experts
from t2t_lite.layers.base import named_weights, precision_scope
from t2t_lite.layers.experts.gating import cv_squared, prob_in_top_k
from tests.support import recorded

RECORDED = recorded("moe_gating")
DEPTH, DEVICES = 5, ["CPU:0", "CPU:1"]
X = np.random.default_rng(0).normal(size=(9, DEPTH)).astype(np.float32)
GATES = np.array([[0.7, 0.3, 0], [0, 1, 0], [0.5, 0.5, 0]], np.float32)


def expert(name):
    return experts.FeedForwardExpert(DEPTH, [3], activation=tf.tanh, name=name)


def gating(count, k):
    return experts.NoisyTopKGating(DEPTH, count, k)


def randomized(layer):
    """Returns the weights in float64, by name."""
    generator = np.random.default_rng(1)
    for _, weight in sorted(named_weights(layer).items()):
        weight.assign(generator.normal(size=weight.shape).astype(np.float32))
    return {name: w.numpy().astype(np.float64) for name, w in named_weights(layer).items()}


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def among_best(scores, k):
    return scores >= np.sort(scores, 1)[:, -k, None]


def dense_gates(weights, x, k, path=""):
    logits = x @ weights[f"{path}gating/router/kernel"]
    return softmax(np.where(among_best(logits, k), logits, -np.inf))


def dense_mixture(weights, x, ks, seen=None, path=""):
    """Every expert computes every row."""
    gates, total = dense_gates(weights, x if seen is None else seen, ks[0], path), 0
    for i, gate in enumerate(gates.T):
        if len(ks) > 1:
            output = dense_mixture(weights, x, ks[1:], path=f"group_{i}/")
        else:
            first, second = (weights[f"{path}expert_{i}/{n}/kernel"] for n in ("widen", "narrow"))
            output = np.tanh(x @ first) @ second
        total += gate[:, None] * output
    return total


def numbers(tensors):
    return [tensor.numpy().tolist() for tensor in tensors]


@pytest.mark.parametrize("case", RECORDED["noisy_top_k_gating"]["cases"])
def test_gates_load_and_losses_are_t2ts(case):
    given = RECORDED["noisy_top_k_gating"]
    layer = experts.NoisyTopKGating(DEPTH, 4, case["k"], 0.5, case["noisy_gating"])
    layer.router.kernel.assign(given["w_gate"])
    gates, _, load, _ = layer(tf.constant(given["x"]))
    np.testing.assert_allclose(gates, case["gates"], atol=1e-6)
    np.testing.assert_allclose(load, case["load"])
    parts = case["cv_squared_importance"], case["cv_squared_load"]
    assert float(cv_squared(load)) == pytest.approx(parts[1], abs=1e-6)
    loss = layer.balance_loss(tf.reduce_sum(gates, 0), load)
    assert float(loss) == pytest.approx(0.5 * sum(parts), abs=1e-6)


@pytest.mark.parametrize("case", RECORDED["prob_in_top_k"]["cases"])
def test_the_smooth_load_is_t2ts(case):
    names = "clean_values", "noisy_values", "noise_stddev"
    given = (tf.constant(RECORDED["prob_in_top_k"][name]) for name in names)
    np.testing.assert_allclose(prob_in_top_k(*given, case["k"]), case["prob"], atol=1e-6)


def test_the_smooth_load_is_the_expected_count_and_its_noise_follows_the_key():
    layer, x = gating(4, 2), np.tile(X[:1], (20_000, 1))
    randomized(layer)

    def route():
        with dropout.key_scope(tf.constant([1, 2], tf.int64)):
            return layer(x, training=True)

    gates, _, load, _ = route()
    counts = (gates.numpy() > 0).sum(0)
    assert np.count_nonzero(counts) > 2
    np.testing.assert_allclose(load / len(x), counts / len(x), atol=0.02)
    np.testing.assert_array_equal(route().gates, gates)


def test_switch_follows_its_formulas():
    layer = experts.SwitchGating(DEPTH, 4, loss_coef=0.5, z_loss_coef=0.25)
    logits = X @ randomized(layer)["router/kernel"]
    chosen, (gates, importance, load, penalty) = among_best(logits, 1), layer(X)
    np.testing.assert_allclose(gates, softmax(logits) * chosen, atol=1e-6)
    loss = 0.5 * 4 * chosen.mean(0) @ softmax(logits).mean(0)
    assert float(layer.balance_loss(tf.reduce_sum(importance, 0), load)) == pytest.approx(
        loss, 1e-5
    )
    z_loss = (np.log(np.exp(logits).sum(1)) ** 2).sum()
    assert float(penalty) == pytest.approx(0.25 * z_loss, 1e-5)


def test_a_bias_steers_the_choice_alone_and_its_gradient_is_the_excess_load():
    layer = experts.BiasBalancedGating(DEPTH, 4, k=2, loss_coef=1.0)
    weights = randomized(layer)
    scores = 1 / (1 + np.exp(-X @ weights["router/kernel"]))
    kept = scores * among_best(scores + weights["bias"], 2)
    with tf.GradientTape() as tape:
        gates, _, _, penalty = layer(X)
    np.testing.assert_allclose(gates, kept / kept.sum(1, keepdims=True), atol=1e-6)
    by_bias, by_router = tape.gradient(penalty, [layer.bias, layer.router.kernel])
    np.testing.assert_allclose(by_bias, (kept > 0).sum(0) - 2 * len(X) / 4)
    assert (float(penalty), by_router) == (0, None)


def test_an_expert_with_every_option_follows_its_formula():
    layer = experts.FeedForwardExpert(DEPTH, [3, 7], 2, autoscale=True, is_gated=True)
    w = {name.split("/")[0]: array for name, array in randomized(layer).items()}
    hidden = np.maximum(X @ w["widen"], 0) * (X @ w["linear"])
    hidden = np.maximum(hidden @ w["hidden_1"] * math.sqrt(5 / 3), 0)
    np.testing.assert_allclose(layer(X), hidden @ w["narrow"] * math.sqrt(5 / 7), atol=1e-4)


def test_a_dispatcher_gives_each_expert_its_rows_in_order_and_sums_them_back():
    dispatcher, x = experts.SparseDispatcher(3, GATES), tf.constant([1.0, 10.0, 100.0])
    parts = dispatcher.dispatch(x)
    assert numbers(parts) == [[1, 100], [1, 10, 100], []]
    assert dispatcher.part_sizes.numpy().tolist() == [2, 3, 0]
    assert numbers(dispatcher.expert_to_batch_indices()) == [[0, 2], [0, 1, 2], []]
    np.testing.assert_allclose(dispatcher.expert_to_gates()[1], [0.3, 1, 0.5])
    np.testing.assert_allclose(
        dispatcher.combine([parts[0], 2 * parts[1], parts[2]]), [1.3, 20, 150]
    )
    np.testing.assert_allclose(dispatcher.combine(parts, multiply_by_gates=False), [2, 10, 200])


def test_a_nan_gate_does_not_drop_its_row():
    dispatcher = experts.SparseDispatcher(2, tf.constant([[np.nan, 0], [0, 1]]))
    np.testing.assert_array_equal(dispatcher.combine(dispatcher.dispatch(tf.ones(2))), [np.nan, 1])


def test_distributed_dispatchers_keep_the_order_of_the_shards():
    shards, places = experts.Parallelism(DEVICES), experts.Parallelism([*DEVICES, "CPU:0"])
    xs = [tf.constant([1.0, 2.0]), tf.constant([3.0])]
    sparse = experts.DistributedSparseDispatcher(shards, places, [GATES[:2], GATES[2:]])
    parts = sparse.dispatch(xs)
    assert numbers(parts) == [[1, 3], [1, 2, 3], []]
    assert [part.device[-5:] for part in parts] == places.devices
    np.testing.assert_allclose(tf.concat(sparse.combine(parts), 0), [1, 2, 3])
    single = experts.DistributedSingleDispatcher(shards, places, [tf.constant([2, 0]), [2]])
    assert numbers(single.dispatch(xs)) == [[2], [], [1, 3]]
    assert numbers(single.combine(single.dispatch(xs))) == numbers(xs)


def test_parallelism_shares_out_lists_and_repeats_the_rest():
    halves = experts.Parallelism(DEVICES)
    assert halves(lambda a, b, c: (a + c, b), [1, 2], (3, 4), c=[10, 20]) == (
        [11, 22],
        [(3, 4)] * 2,
    )
    assert halves([min, max], (1, 2)) == [1, 2]
    assert [x.device[-5:] for x in halves(tf.ones, 3)] == DEVICES
    with pytest.raises(ValueError, match="list of 3"):
        halves(abs, [1, 2, 3])


spread = functools.partial(experts.DistributedMixtureOfExperts, devices=DEVICES)
MIXTURES = {
    "local": ([2], lambda: experts.LocalMixtureOfExperts(gating(12, 2), expert)),
    "sharded": ([2], lambda: spread(gating(4, 2), expert)),
    "sharded, top 1": ([1], lambda: spread(gating(4, 1), expert)),
    "hierarchical": ([2, 2], lambda: spread(gating(3, 2), expert, lambda: gating(3, 2))),
    "hierarchical, one group": ([1, 2], lambda: spread(gating(8, 1), expert, lambda: gating(3, 2))),
}


@pytest.mark.parametrize("kind", MIXTURES)
def test_outputs_and_gradients_equal_the_dense_formula(kind):
    ks, layer = MIXTURES[kind][0], MIXTURES[kind][1]()
    weights, x = randomized(layer), tf.constant(X)
    variables = {"x": x} | {name: w.value for name, w in named_weights(layer).items()}
    with tf.GradientTape() as tape:
        tape.watch(x)
        mixed = layer(x)
        loss = tf.reduce_sum(tf.sin(mixed.output))
    np.testing.assert_allclose(mixed.output, dense_mixture(weights, X, ks), atol=1e-5)
    assert int(tf.reduce_sum(mixed.counts)) == len(X) * math.prod(ks)

    gradients, generator = tape.gradient(loss, variables, None, "zero"), np.random.default_rng(2)
    for name, gradient in gradients.items():
        point, direction = (
            weights | {"x": X.astype(np.float64)},
            generator.normal(size=gradient.shape),
        )
        ends = [point | {name: point[name] + h * direction} for h in (1e-6, -1e-6)]
        up, down = (np.sin(dense_mixture(end, end["x"], ks)).sum() for end in ends)
        slope = np.sum(tf.convert_to_tensor(gradient) * direction)
        assert slope == pytest.approx((up - down) / 2e-6, abs=1e-3), name


def test_an_expert_computes_only_the_rows_that_it_reports():
    seen = {}

    class Spy(experts.FeedForwardExpert):
        def call(self, x):
            seen[self.name] = x.numpy()
            return super().call(x)

    layer = experts.LocalMixtureOfExperts(gating(12, 2), lambda name: Spy(DEPTH, [3], name=name))
    gates, factors = dense_gates(randomized(layer), X, 2), np.arange(1, 10, dtype=np.float32)
    mixed = layer(X, factors, identifiers=tf.constant(list("abcdefghi")))
    assert min(mixed.counts) == 0
    for i, column in enumerate(gates.T > 0):
        np.testing.assert_array_equal(seen[f"expert_{i}"], X[column])
        assert mixed.identifiers[i].numpy().tolist() == [
            bytes([97 + n]) for n in np.flatnonzero(column)
        ]
    np.testing.assert_allclose(
        mixed.output, layer(X).output * factors[:, None], rtol=1e-5, atol=1e-6
    )
    np.testing.assert_allclose(mixed.importance, factors @ gates, rtol=1e-5)


def test_a_hierarchy_over_shards_gates_one_input_and_mixes_its_shadow():
    ks, make = MIXTURES["hierarchical"]
    layer, shadow = make(), X[::-1].copy()
    weights = randomized(layer)
    mixed = layer([X[:4], X[4:]], data_devices=DEVICES, shadow_xs=[shadow[:4], shadow[4:]])
    wanted = dense_mixture(weights, shadow, ks, seen=X)
    np.testing.assert_allclose(tf.concat(mixed.output, 0), wanted, atol=1e-5)
    within = np.stack([dense_gates(weights, shadow, 2, f"group_{i}/") for i in range(3)], 1)
    gates = dense_gates(weights, X, 2)[:, :, None] * within
    importance, load = gates.sum(0), (gates > 0).sum(0)
    np.testing.assert_allclose([mixed.importance, mixed.load], [importance, load], atol=1e-5)
    loss = 0.01 * sum(x.var() / x.mean() ** 2 for x in (importance, load))
    assert float(mixed.loss) == pytest.approx(loss, 1e-4)
    assert numbers(mixed.identifiers[2]) == [np.flatnonzero(c).tolist() for c in gates[:, 2].T]
    homes = {n.split("/")[0]: w.value.device[-5:] for n, w in named_weights(layer).items()}
    assert [homes[f"group_{i}"] for i in range(3)] == ["CPU:0", "CPU:1", "CPU:0"]


def test_in_training_a_hierarchys_load_is_scaled_to_the_smooth_one_of_its_groups():
    layer = spread(gating(3, 1), expert, lambda: gating(2, 2))
    randomized(layer)
    x, key = np.tile(X, (9, 1)), tf.constant([3, 4], tf.int64)
    with dropout.key_scope(key):
        smooth = layer.gating(x, training=True).load.numpy()
    with dropout.key_scope(key):
        mixed = layer(x, training=True)
    assert abs(smooth - mixed.counts.numpy()[:, 0]).max() > 0.1
    np.testing.assert_allclose(mixed.load, np.stack([smooth] * 2, 1), rtol=1e-4)


def test_a_shared_expert_adds_to_every_row_and_gates_stay_float32():
    with precision_scope("bfloat16"):
        layer = experts.WithSharedExpert(
            experts.LocalMixtureOfExperts(gating(4, 2), expert), expert
        )
    weights = {name.removeprefix("mixture/"): array for name, array in randomized(layer).items()}
    shared = np.tanh(X @ weights["shared/widen/kernel"]) @ weights["shared/narrow/kernel"]
    mixed = layer(tf.cast(X, tf.bfloat16))
    assert (mixed.output.dtype, mixed.importance.dtype) == (tf.bfloat16, tf.float32)
    wanted = dense_mixture(weights, X, [2]) + shared
    np.testing.assert_allclose(tf.cast(mixed.output, tf.float32), wanted, atol=0.1)
