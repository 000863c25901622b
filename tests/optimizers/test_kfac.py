"""K-FAC's blocks against the exact Fisher matrix, and its registration."""

import logging

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.optimizers.kfac import fisher, manual
from t2t_lite.optimizers.kfac.optimizer import Kfac
from t2t_lite.training.step import TrainStep
from tests.kinds import slow
from tests.support import FEW_EXPERTS, NO_DROPOUT, ids, tiny_model

pytestmark = pytest.mark.usefixtures("without_grappler")

PREPEND = "prepend_mode=prepend_inputs_masked_attention"
BATCH = {"inputs": ids(3, 5), "targets": ids(4, 2, seed=1)}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def variables(**shapes):
    return {name: tf.Variable(normal(*shape, seed=ord(name[0]))) for name, shape in shapes.items()}


def measured(forward, weights, errors=None, largest=99):
    """The blocks by their first weight, each with its sums."""
    found = []

    @tf.function(autograph=False)
    def run():
        with manual.recording() as registrations:
            logits = forward()
        given = tf.ones_like(logits) if errors is None else errors(logits)
        found[:], sums = fisher.measure(logits, given, weights, registrations, largest)
        return sums

    sums = run()
    return {block.names[0]: (block, own) for block, own in zip(found, sums, strict=True)}


def kinds(forward, weights):
    return {name: block.description for name, (block, _) in measured(forward, weights).items()}


def as_matrix(sums):
    if "diagonal" in sums:
        return np.diag(np.ravel(sums["diagonal"]))
    left, right = (x if x.ndim == 2 else np.diag(x) for x in (sums["left"], sums["right"]))
    return np.kron(left, right) / np.trace(left)


def exact_fisher(forward, weights):
    """The sum over rows of `Jᵀ (diag(p) - p pᵀ) J`."""
    with tf.GradientTape(persistent=True) as tape:
        logits = forward()
        logits = tf.reshape(logits, [-1, logits.shape[-1]])
    parts = [tape.jacobian(logits, w, experimental_use_pfor=False) for w in weights]
    jacobian = np.concatenate([np.reshape(x, (*logits.shape, -1)) for x in parts], 2)
    probs = tf.nn.softmax(logits).numpy()
    return sum(
        j.T @ (np.diag(p) - np.outer(p, p)) @ j for j, p in zip(jacobian, probs, strict=True)
    )


def every_class(logits):
    """For a batch that has one example once for each class: the expectation, without sampling."""
    probs = tf.nn.softmax(logits)
    return tf.sqrt(probs[0])[:, None] * (probs - tf.eye(3))


IMAGE = normal(1, 3, 3, 2)
# Networks of one example whose weight has one position, so that `A ⊗ G` is exact.
EXACT = {
    "dense": ({"w": (4, 5), "b": (5,)}, lambda w, b: tf.matmul(normal(1, 4), w) + b),
    "transposed": ({"w": (5, 4)}, lambda w: tf.matmul(normal(1, 4), w, transpose_b=True)),
    "transposed first": ({"w": (5, 4)}, lambda w: tf.matmul(normal(1, 4), tf.transpose(w))),
    "from the left": ({"w": (5, 4)}, lambda w: tf.transpose(tf.matmul(w, normal(4, 1)))),
    "rank four": ({"w": (4, 5)}, lambda w: tf.matmul(normal(1, 1, 1, 4), w)[0, 0]),
    "heads": (
        {"w": (2, 3, 2, 2), "b": (2, 2)},
        lambda w, b: tf.reshape(tf.einsum("cba,acde->bde", normal(3, 1, 2), w) + b, [1, 4]),
    ),
    "embedding": ({"w": (4, 5)}, lambda w: tf.gather(w, [2])),
    "dilated": (
        {"w": (2, 2, 2, 5), "b": (5,)},
        lambda w, b: tf.nn.bias_add(tf.nn.conv2d(IMAGE, w, 1, "VALID", dilations=2), b)[0, 0],
    ),
    "strided": ({"w": (2, 2, 2, 5)}, lambda w: tf.nn.conv2d(IMAGE, w, 3, "SAME")[0, 0]),
}
DIAGONAL = {
    "scale": ({"w": (4,)}, lambda w: normal(1, 4) * w),
    "shift": ({"w": (4,)}, lambda w: normal(1, 4) - w),
    "depthwise": (
        {"w": (3, 3, 2, 1)},
        lambda w: tf.nn.depthwise_conv2d(IMAGE, w, [1] * 4, "VALID")[0, 0],
    ),
    "unrecognised": ({"w": (1, 4)}, tf.sin),
}


@pytest.mark.parametrize("case", [*EXACT, *DIAGONAL])
def test_a_block_is_the_exact_fisher_where_its_assumption_holds(case):
    shapes, layer = (EXACT | DIAGONAL)[case]
    weights = variables(**shapes)

    def forward():
        hidden = tf.tanh(0.3 * layer(*weights.values()))
        return tf.matmul(hidden, normal(hidden.shape[1], 3))

    found = 0
    for label in range(3):

        def errors(logits, label=label):
            return every_class(tf.tile(logits, [3, 1]))[label : label + 1]

        [(block, sums)] = measured(forward, weights, errors).values()
        found += as_matrix(sums)
    exact = exact_fisher(forward, weights.values())
    assert block.names == list(weights)
    assert case in EXACT or block.description == case
    np.testing.assert_allclose(
        found, exact if case in EXACT else np.diag(np.diag(exact)), atol=1e-5
    )


def test_sampled_blocks_of_a_small_network_are_near_the_exact_fisher():
    weights, x = variables(w=(3, 4), b=(4,), v=(4, 3)), normal(12, 3)

    def forward(copies=1):
        hidden = tf.tanh(0.3 * (tf.matmul(np.tile(x, (copies, 1)), weights["w"]) + weights["b"]))
        return 0.3 * tf.matmul(hidden, weights["v"])

    found = measured(
        lambda: forward(500), weights, lambda y: fisher.sampled_errors(y, [1, 2], False)
    )
    # The hidden layer's errors depend on its inputs, which no Kronecker product can express.
    for first, share in {"v": 0.08, "w": 0.35}.items():
        block, sums = found[first]
        exact = exact_fisher(forward, [weights[name] for name in block.names])
        assert np.linalg.norm(as_matrix(sums) / 500 - exact) < share * np.linalg.norm(exact)


def test_errors_drawn_for_numbers_have_the_curvature_of_the_squared_error():
    errors = fisher.sampled_errors(tf.zeros([20_000, 4]), [1, 2], True).numpy()
    np.testing.assert_allclose(errors.T @ errors / 20_000, np.eye(4) * 2 / 4, atol=0.02)


@pytest.mark.parametrize("largest", [99, 3])
def test_the_inverse_has_factored_damping_over_time_and_without_padding(largest):
    weights, damping = variables(w=(3, 2), b=(2,)), 0.3
    x, deltas, real = normal(2, 4, 3), normal(2, 4, 2), np.arange(4) < 3
    [(block, sums)] = measured(
        lambda: tf.matmul(x, weights["w"]) + weights["b"],
        weights,
        lambda _: deltas * real[:, None],
        largest,
    ).values()
    inverses = block.invert({side: total / 2 for side, total in sums.items()}, damping)
    found = block.precondition(inverses, {name: tf.identity(w) for name, w in weights.items()})

    a, d = np.c_[x[:, real].reshape(6, 3), np.ones(6)], deltas[:, real].reshape(6, 2)
    big_a, big_g, root = a.T @ a / 6, d.T @ d / 6, np.sqrt(damping / 3)
    big_a = big_a if largest > 3 else np.diag(np.diag(big_a))
    pi = np.sqrt((np.trace(big_a) / 4) / (np.trace(big_g) / 2))
    wanted = np.linalg.inv(big_a + pi * root * np.eye(4)) @ np.vstack(list(weights.values()))
    wanted = wanted @ np.linalg.inv(big_g + root / pi * np.eye(2)) / 3
    np.testing.assert_allclose(np.vstack([found["w"], found["b"]]), wanted, rtol=1e-4)


def test_a_tied_table_is_one_block_with_the_marginals_of_both_uses():
    weights = variables(w=(3, 4))
    table = weights["w"]

    def forward(second=table):
        return tf.matmul(tf.tanh(tf.gather(table, [1])), second, transpose_b=True)

    [(block, sums)] = measured(forward, weights, lambda _: normal(1, 3)).values()
    copy = tf.Variable(table)
    with tf.GradientTape() as tape:
        logits = forward(copy)
    each = map(
        tf.convert_to_tensor, tape.gradient(logits, [table, copy], tf.constant(normal(1, 3)))
    )
    first, second = (g.numpy() for g in each)
    assert block.description == "embedding and transposed dense, 2 uses"
    np.testing.assert_allclose(sums["left"], (first**2 + second**2).sum(1), rtol=1e-4)
    np.testing.assert_allclose(sums["right"], first.T @ first + second.T @ second, atol=1e-5)


class Scaled(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight((shape[-1],), "ones", name="gain")
        self.offset = self.add_weight((shape[-1],), "zeros", name="offset")

    def call(self, x):
        return x * self.gain + self.offset


def test_the_layers_of_keras_and_of_a_user_are_found():
    layers, given = keras.layers, keras.Input((6,), dtype="int32")
    x = layers.Embedding(11, 4, name="words")(given)
    x = layers.Conv1D(4, 3, padding="causal", activation="relu", name="near")(x)
    x = layers.MultiHeadAttention(2, 3, name="far")(x, x)
    x = layers.BatchNormalization(name="batch")(layers.LayerNormalization(name="layer")(x))
    twice = layers.Dense(4, activation="tanh", name="twice")
    network = keras.Model(given, layers.SimpleRNN(3, name="loop")(Scaled()(twice(twice(x)))))
    weights = {name: w.value for name, w in named_weights(network).items() if w.trainable}
    assert kinds(lambda: network(ids(6, 6), training=True), weights) == {
        "words/embeddings": "embedding",
        "near/kernel": "convolution with bias",
        **{f"far/{x}/kernel": "dense with bias" for x in ("query", "key", "value")},
        "far/attention_output/kernel": "dense with bias",
        **dict.fromkeys(["layer/gamma", "batch/gamma", "scaled/gain"], "scale"),
        **dict.fromkeys(["layer/beta", "batch/beta", "scaled/offset"], "shift"),
        "twice/kernel": "dense with bias, 2 uses",
        **{
            f"loop/simple_rnn_cell/{name}": "unrecognised"
            for name in ("kernel", "recurrent_kernel", "bias")
        },
    }


X = normal(2, 3)


def two_biases(w, b, c):
    return tf.tanh(X @ w + b) * tf.tanh(X @ w + c)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (two_biases, "w goes with both b and c"),
        (lambda w, b, c: tf.tanh(X @ w + b)[:, None] * w, "w is used in different"),
    ],
)
def test_ambiguity_is_refused_with_the_names(forward, words):
    weights = variables(w=(3, 3), b=(3,), c=(3,))
    with pytest.raises(manual.AmbiguousRegistrationError, match=words):
        kinds(lambda: tf.reduce_sum(forward(**weights)[:, None] * 1.0, 0), weights)


def test_a_bias_of_two_kernels_is_refused_until_it_is_linked():
    w, v, b = (weights := variables(w=(3, 3), v=(3, 3), b=(3,))).values()
    with pytest.raises(manual.AmbiguousRegistrationError, match="b is the bias of both w and v"):
        kinds(lambda: (X @ w + b) @ v + b, weights)
    found = kinds(lambda: manual.link(v, b) or (X @ w + b) @ v + b, weights)
    assert found == {"w": "dense", "v": "dense with bias"}


@pytest.mark.parametrize(
    ("tell", "wanted"),
    [
        (lambda w, b, c: manual.link(w, c), {"w": "dense with bias, 2 uses", "b": "shift"}),
        (lambda w, b, c: manual.link(w), {"w": "dense, 2 uses", "b": "shift", "c": "shift"}),
        (
            lambda w, b, c: manual.register_diagonal(b),
            {"w": "dense with bias, 2 uses", "b": "diagonal"},
        ),
    ],
)
def test_what_a_user_says_takes_precedence(tell, wanted):
    weights = variables(w=(3, 3), b=(3,), c=(3,))
    assert kinds(lambda: tell(**weights) or two_biases(**weights), weights) == wanted


def test_a_link_that_the_graph_does_not_have_is_refused():
    w, b = (weights := variables(w=(3, 3), b=(3,))).values()
    with pytest.raises(UserError, match="no product of w with b"):
        kinds(lambda: manual.link(w, b) or tf.tanh(X @ w) + b, weights)


def test_a_product_may_be_registered_by_hand():
    w, t = (weights := variables(w=(3, 3), t=(4, 3))).values()

    def forward(is_told):
        x = tf.gather(tf.tanh(t), [1, 2])
        y = x @ (w / tf.norm(w))
        if is_told:
            manual.register_embedding(t, [1, 2], x)
            manual.register_dense(w, x, y)
        return y

    assert kinds(lambda: forward(False), weights) == {"w": "unrecognised", "t": "unrecognised"}
    assert kinds(lambda: forward(True), weights) == {"w": "dense", "t": "embedding"}


@pytest.mark.parametrize("kind", ["adam", "regular"])
@pytest.mark.parametrize("constraint", [0, 0.01])
def test_the_update_follows_its_formula(kind, constraint):
    weights = variables(w=(3,))
    changes = f"optimizer_kfac_momentum_type={kind},optimizer_kfac_norm_constraint={constraint}"
    optimizer = Kfac(registry.hparams("basic_1").parse(changes), weights)
    optimizer._create_slots(
        [block for block, _ in measured(lambda: X * weights["w"], weights).values()]
    )
    w, v, total, terms = weights["w"].numpy(), 0, 0, 0
    for step in range(4):
        g, squares = normal(3, seed=step), normal(3, seed=9 + step) ** 2
        if step < 3:  # The fourth is neither measured nor inverted.
            optimizer.take([(tf.constant(2.0), [{"diagonal": tf.constant(squares)}])], step)
            total, terms = 0.8 * total + squares, 0.8 * terms + 2
        assert optimizer.is_measured_at(step) == (step < 3)
        optimizer.apply({"w": tf.constant(g)}, tf.constant(0.1), tf.constant(step))
        v, given = (0.5 * v + g,) * 2 if kind == "adam" else (v, g)
        change = given / (total / terms + optimizer._damping)
        change *= min(1, np.sqrt(constraint / (0.01 * given @ change))) if constraint else 1
        v, change = (v, change) if kind == "adam" else (0.5 * v + change,) * 2
        w = w - 0.1 * change
    np.testing.assert_allclose(weights["w"], w, rtol=1e-4)


@registry.register_model
class KfacRecurrent(T2TModel):
    def __init__(self, hparams, problem_hparams):
        super().__init__(hparams, problem_hparams)
        self.loop = keras.layers.GRU(hparams.hidden_size, return_sequences=True, name="loop")
        self.dropout = keras.layers.Dropout(0.1)

    def body(self, features):
        return self.dropout(self.loop(features["targets"]))


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("transformer", "", "embedding and transposed dense, 3 uses: shared/embedding/table"),
        slow("transformer", f"{PREPEND},lora_rank=2", "32 × dense: "),
        slow("transformer_moe", f"{FEW_EXPERTS},moe_layers=all", "not recognise the use of enc"),
        slow("kfac_recurrent", "", "does not recognise the use of loop/gru_cell/"),
    ],
)
def test_it_says_what_it_registered_and_learns_a_batch(name, changes, words, caplog):
    with caplog.at_level(logging.INFO, "t2t_lite"):
        step = TrainStep(tiny_model([NO_DROPOUT, "optimizer=kfac", changes], name), 0)
    losses = [step([BATCH], 0.01, number).loss for number in range(30)]
    assert words in caplog.text
    assert losses[-1] < 0.7 * losses[0]
