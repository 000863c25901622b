import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.layers import dropout
from t2t_lite.layers.base import named_weights
from t2t_lite.models.transformer import Transformer
from t2t_lite.optimizers.optimizer import Optimizer
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.gradients import LossScale
from t2t_lite.training.step import TrainStep
from tests.support import NO_DROPOUT, ids, tiny_model
from tests.training import shallow

# Untied embeddings and a repeated id: nothing hides a gradient that is listed in parts.
PLAIN = f"{NO_DROPOUT},optimizer=descent,shared_embedding_and_softmax_weights=false"
BATCH = {"inputs": np.array([[4, 4, 4, 4, 1], [4, 1, 0, 0, 0]], np.int32), "targets": ids(2, 20)}


@registry.register_optimizer
class Descent(Optimizer):
    """Shows the gradient as it is, where Adam would hide its scale."""

    def apply(self, gradients, learning_rate, step):
        for name, weight in self.weights.items():
            weight.assign_sub(learning_rate * gradients[name])


def flat_weights(model):
    return np.concatenate([w.numpy().ravel() for w in named_weights(model).values()])


def plain_gradient(model, decay, batch=BATCH):
    weights = named_weights(model)
    with tf.GradientTape() as tape:
        loss = model(batch, training=True)[1]["training"]
        loss += decay * sum(tf.nn.l2_loss(w) for n, w in weights.items() if not n.endswith("bias"))
    gradients = tape.gradient(loss, list(weights.values()))
    return loss, np.concatenate([tf.convert_to_tensor(g).numpy().ravel() for g in gradients])


@pytest.mark.parametrize(
    ("replicas", "is_accumulated", "clip", "decay"),
    [(1, False, 0.5, 0), (2, False, 0.5, 0), (1, True, 0.5, 0), (2, True, 0, 0.01)],
)
def test_any_split_of_a_batch_makes_the_same_update(replicas, is_accumulated, clip, decay):
    model = tiny_model(f"{PLAIN},clip_grad_norm={clip},weight_decay={decay}", shallow.NAME)
    before, (loss, gradient) = flat_weights(model), plain_gradient(model, decay)
    norm = np.linalg.norm(gradient)
    rows = [{f: x[i : i + 1] for f, x in BATCH.items()} for i in range(2)]
    metrics = TrainStep(model, 0, RuntimeConfig(replicas=replicas))(
        rows if is_accumulated else [BATCH], 1.0, 0
    )
    assert norm > 0.5
    assert metrics[:3] == pytest.approx((float(loss), 22, norm), rel=1e-4)
    expected = gradient * (clip / norm if clip else 1)
    np.testing.assert_allclose(before - flat_weights(model), expected, atol=1e-5)


@pytest.fixture(scope="module")
def still():
    """A step that tests call only with a learning rate of 0."""
    model = tiny_model("layer_prepostprocess_dropout=0.5", shallow.NAME)
    return TrainStep(model, 0, RuntimeConfig(deterministic=True, replicas=2))


@pytest.mark.parametrize("batches", [[BATCH], [BATCH] * 2], ids=["one graph", "several"])
def test_a_nan_changes_no_weight_and_no_slot(batches):
    step = TrainStep(tiny_model("average_decay=0.9", shallow.NAME), 0)
    named_weights(step.model)["dense/bias"].assign(np.full(16, np.nan))
    before = flat_weights(step.model), [slot.numpy() for slot in step.slots.values()]
    assert not step(batches, 0.1, 0).is_finite
    after = flat_weights(step.model), [slot.numpy() for slot in step.slots.values()]
    np.testing.assert_equal(after, before)


def test_one_graph_makes_the_steps_that_several_do(monkeypatch):
    def train():
        model = tiny_model("optimizer=muon,average_decay=0.9,weight_decay=0.01", shallow.NAME)
        step = TrainStep(model, 0, RuntimeConfig(replicas=2))
        losses = [step([BATCH], 0.1, number).loss for number in range(3)]
        step.swap_averages()
        return step._whole_step.cache_info().currsize, losses, flat_weights(model)

    graphs, *found = train()
    monkeypatch.setattr("t2t_lite.training.step._MAX_PARAMETERS_FOR_ONE_GRAPH", 0)
    monkeypatch.setattr("t2t_lite.training.buckets._MAX_ELEMENTS_TO_JOIN", 0)
    no_graphs, *expected = train()
    assert (graphs, no_graphs) == (1, 0)
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize("name", ["transformer", "pointer_generator"])
def test_micro_batches_by_length_make_the_plain_update(name):
    lengths = np.random.default_rng(0).integers(1, 12, [2, 16])
    batch = {"inputs": ids(*lengths[0]), "targets": ids(*lengths[1], seed=1)}
    model = tiny_model(PLAIN, name)
    step = TrainStep(model, 0, RuntimeConfig(replicas=2))
    assert min(part["targets"].shape[1] for part in step.accumulator.split(batch, 2)) < 11
    loss, gradient = plain_gradient(model, 0, batch)
    assert_close(update(model, step, batch), (float(loss), gradient), 1e-4)


def test_dropout_depends_on_the_step_and_differs_between_replicas(still):
    once = {f: x[1:] for f, x in BATCH.items()}
    twice = {f: np.repeat(x, 2, axis=0) for f, x in once.items()}
    losses = [still([once], 0.0, number).loss for number in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1]
    assert still([twice], 0.0, 0).loss != pytest.approx(losses[0], abs=1e-4)


def test_everything_stays_on_the_chosen_device():
    with tf.device("/CPU:1"):
        model = tiny_model("optimizer=muon,self_attention_type=dot_product_rotary")
        step = TrainStep(model, 0)
        losses = [step([BATCH], 0.01, number).loss for number in range(10)]
        found = model.infer({"inputs": BATCH["inputs"]}, 2, beam_size=2)
    placed = [*(w.value for w in model.weights), *step.slots.values(), *found.values()]
    assert {item.device[-5:] for item in placed} == {"CPU:1"}
    assert losses[-1] < losses[0]


def update(model, step=None, batch=BATCH):
    """The loss, and what one step takes off the weights."""
    before = flat_weights(model)
    loss = (step or TrainStep(model, 0))([batch], 1.0, 0).loss
    return loss, before - flat_weights(model)


def assert_close(found, wanted, tolerance):
    assert found[0] == pytest.approx(wanted[0], rel=tolerance)
    assert np.linalg.norm(found[1] - wanted[1]) < tolerance * np.linalg.norm(wanted[1])


@pytest.fixture(scope="module")
def plain():
    loss, gradient = plain_gradient(tiny_model(PLAIN), 0)
    return float(loss), gradient


@pytest.mark.parametrize(
    ("runtime", "tolerance"),
    [
        (RuntimeConfig("bfloat16"), 0.1),
        (RuntimeConfig("float16"), 0.02),
        pytest.param(RuntimeConfig(xla_compile=True), 1e-4, marks=pytest.mark.slow),
        pytest.param(
            RuntimeConfig("float16", xla_compile=True, recompute_activations=True, replicas=1),
            0.02,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_every_precision_and_compiler_makes_the_plain_update(plain, runtime, tolerance):
    model = tiny_model(PLAIN, precision=runtime.precision)
    assert_close(update(model, TrainStep(model, 0, runtime)), plain, tolerance)


def test_float16_lowers_its_scale_until_the_batch_fits_and_later_raises_it():
    loss, gradient = plain_gradient(tiny_model(PLAIN, shallow.NAME), 0)
    model = tiny_model(PLAIN, shallow.NAME, precision="float16")
    step = TrainStep(model, 0)
    step.loss_scale = LossScale("float16", 2.0**20)
    assert_close(update(model, step), (float(loss), gradient), 0.02)
    assert step.loss_scale.value < 2.0**16
    step.loss_scale = LossScale("float16", 2.0)
    step([BATCH], 0.0, 999)
    assert step.loss_scale.value == 4


@pytest.mark.parametrize(
    "attention",
    ["dot_product_rotary", pytest.param("dot_product_bucketed", marks=pytest.mark.slow)],
)
def test_gradient_checkpointing_runs_layers_twice_with_the_same_dropout(attention):
    changes = f"optimizer=descent,self_attention_type={attention},max_relative_position=20"
    layers = 2 if "bucketed" in attention else 1  # Its layers share one table of biases.
    updates, softmaxes = [], []
    for is_on in (False, True):
        model = tiny_model(f"{changes},num_hidden_layers={layers}")
        step = TrainStep(model, 0, RuntimeConfig(recompute_activations=is_on))
        operations = step.accumulator.graphs[0].graph.get_operations()
        softmaxes.append(sum(operation.type == "Softmax" for operation in operations))
        updates.append(update(model, step))
    assert_close(*updates, 1e-5)
    assert softmaxes == [3 * layers, 6 * layers]


def test_an_operation_without_a_deterministic_kernel_is_a_short_error(still):
    def refuse(*_):  # As TensorFlow does on a GPU.
        raise tf.errors.UnimplementedError(None, None, "Determinism is not yet supported")

    with pytest.raises(UserError, match="Drop --deterministic"):
        still.accumulator.retry_out_of_memory(refuse, [BATCH])


def test_prepended_inputs_count_alike_in_any_split():
    changes = f"{PLAIN},prepend_mode=prepend_inputs_masked_attention"
    loss, gradient = plain_gradient(tiny_model(changes), 0)
    model = tiny_model(changes)
    found = update(model, TrainStep(model, 0, RuntimeConfig(replicas=2)))
    assert_close(found, (float(loss), gradient), 1e-4)


@registry.register_model
class Greedy(Transformer):
    """Asks for more memory than any machine has, for a training batch of over 30 tokens."""

    def body(self, features):
        size = tf.where(tf.size(features["targets_mask"]) > 30, 2**50, tf.constant(1, tf.int64))
        return super().body(features) + 0 * tf.reduce_max(tf.random.uniform([size]))


def test_running_out_of_memory_halves_the_batch_and_makes_the_same_update(plain, caplog):
    model = tiny_model(PLAIN, name="greedy")
    step = TrainStep(model, 0, RuntimeConfig(replicas=1))
    assert_close(update(model, step), plain, 1e-4)
    assert "in 2 parts" in caplog.text
    with pytest.raises(UserError, match=r"40 tokens.*--recompute_activations"):
        step([{"inputs": ids(3, 3), "targets": ids(40, 2)}], 1.0, 1)


@pytest.mark.parametrize(
    ("name", "kind", "changes"),
    [
        ("transformer", "text", ""),
        ("transformer", "text", "softmax_bias=true"),
        ("transformer_encoder", "classes", ""),
    ],
    ids=["fused", "plain", "classes"],
)
def test_r_drop_adds_the_divergence_between_two_passes(name, kind, changes):
    model = tiny_model([changes, "consistency=1.5,label_smoothing=0"], name, kind)
    batch = BATCH | ({"targets": np.array([[0], [2]], np.int32)} if kind == "classes" else {})
    twice = {feature: np.concatenate([rows, rows]) for feature, rows in batch.items()}
    with dropout.key_scope(tf.constant([1, 2], tf.int64)):
        logits, losses = model(twice, training=True)
    with dropout.key_scope(tf.constant([1, 2], tf.int64)):
        found = model(batch, training=True, logits_for="none")[1]["training"]
    first, second = np.split(tf.nn.softmax(logits).numpy(), 2)
    symmetric = ((first - second) * np.log(first / second)).sum(-1)
    mean = symmetric[(batch["targets"] > 0) | (kind == "classes")].mean() / 2
    assert mean > 0.001
    assert float(found) == pytest.approx(float(losses["training"]) + 1.5 * mean, rel=1e-4)


def test_r_drop_joins_a_bodys_own_loss(monkeypatch):
    def gain():
        losses = []
        for weight in (1, 3):
            model = tiny_model(f"consistency={weight}")
            with dropout.key_scope(tf.constant([1, 2], tf.int64)):
                losses.append(model(BATCH, training=True, logits_for="none")[1]["training"])
        return float(losses[1] - losses[0])

    usual, body = gain(), Transformer.body
    monkeypatch.setattr(Transformer, "body", lambda *given: (body(*given), {"training": 2.0}))
    assert usual > 0.001
    assert gain() == pytest.approx(usual, abs=1e-4)


def test_r_drop_without_dropout_leaves_the_update_as_it_is():
    models = [tiny_model(f"{PLAIN},consistency={weight}", shallow.NAME) for weight in (0, 2)]
    results = [TrainStep(model, 0)([BATCH], 1.0, 0) for model in models]
    assert results[0][:3] == pytest.approx(results[1][:3], rel=1e-4)
    np.testing.assert_allclose(*map(flat_weights, models), atol=1e-5)
