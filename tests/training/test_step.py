import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.layers.base import named_weights
from t2t_lite.optimizers.optimizer import Optimizer
from t2t_lite.training.step import TrainStep
from tests.support import NO_DROPOUT, ids, tiny_model

# Untied embeddings and a repeated id: nothing hides a gradient that is listed in parts.
PLAIN = f"{NO_DROPOUT},optimizer=descent,shared_embedding_and_softmax_weights=false"
BATCH = {"inputs": np.array([[4, 4, 4, 4, 1], [4, 1, 0, 0, 0]], np.int32), "targets": ids(2, 20)}


@registry.OPTIMIZERS.register
class Descent(Optimizer):
    """Shows the gradient as it is, where Adam would hide its scale."""

    def apply(self, gradients, learning_rate, step):
        for name, weight in self.weights.items():
            weight.assign_sub(learning_rate * gradients[name])


def flat_weights(model):
    return np.concatenate([w.numpy().ravel() for w in named_weights(model).values()])


def plain_gradient(model, decay):
    weights = named_weights(model)
    with tf.GradientTape() as tape:
        loss = model(BATCH, training=True)[1]["training"]
        loss += decay * sum(tf.nn.l2_loss(w) for n, w in weights.items() if not n.endswith("bias"))
    gradients = tape.gradient(loss, list(weights.values()))
    return loss, np.concatenate([tf.convert_to_tensor(g).numpy().ravel() for g in gradients])


@pytest.mark.parametrize(
    ("replicas", "is_accumulated", "clip", "decay"),
    [(1, False, 0.5, 0), (2, False, 0.5, 0), (1, True, 0.5, 0), (2, True, 0, 0.01)],
)
def test_any_split_of_a_batch_makes_the_same_update(replicas, is_accumulated, clip, decay):
    model = tiny_model(f"{PLAIN},clip_grad_norm={clip},weight_decay={decay}")
    before, (loss, gradient) = flat_weights(model), plain_gradient(model, decay)
    norm = np.linalg.norm(gradient)
    rows = [{f: x[i : i + 1] for f, x in BATCH.items()} for i in range(2)]
    outcome = TrainStep(model, 0, replicas)(rows if is_accumulated else [BATCH], 1.0, 0)
    assert norm > 0.5
    assert outcome == pytest.approx((float(loss), 22, norm), rel=1e-4)
    expected = gradient * (clip / norm if clip else 1)
    np.testing.assert_allclose(before - flat_weights(model), expected, atol=1e-5)


def test_a_nan_changes_no_weight_and_no_slot():
    model = tiny_model()
    step = TrainStep(model, 0)
    named_weights(model)["decoder/final/norm/bias"].assign(np.full(16, np.nan))
    before = flat_weights(model)
    assert not step([BATCH], 0.1, 0).is_finite
    np.testing.assert_array_equal(flat_weights(model), before)
    assert not any(slot.numpy().any() for slot in step.slots.values())


def test_dropout_depends_on_the_step_and_differs_between_replicas():
    step = TrainStep(tiny_model("layer_prepostprocess_dropout=0.5"), 0, replicas=2)
    once = {f: x[1:] for f, x in BATCH.items()}
    twice = {f: np.repeat(x, 2, axis=0) for f, x in once.items()}
    losses = [step([once], 0.0, number).loss for number in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1]
    assert step([twice], 0.0, 0).loss != pytest.approx(losses[0], abs=1e-4)


def test_everything_stays_on_the_chosen_device():
    with tf.device("/CPU:1"):
        model = tiny_model("optimizer=muon,self_attention_type=dot_product_rotary")
        step = TrainStep(model, 0)
        losses = [step([BATCH], 0.01, number).loss for number in range(10)]
        found = model.infer({"inputs": BATCH["inputs"]}, 2, beam_size=2)
    placed = [*(w.value for w in model.weights), *step.slots.values(), *found.values()]
    assert {item.device[-5:] for item in placed} == {"CPU:1"}
    assert losses[-1] < losses[0]


def test_bfloat16_makes_nearly_the_same_update():
    updates = []
    for precision in ("float32", "bfloat16"):
        model = tiny_model(PLAIN, precision=precision)
        before = flat_weights(model)
        loss = TrainStep(model, 0, replicas=1)([BATCH], 1.0, 0).loss
        updates.append((loss, before - flat_weights(model)))
    (exact_loss, exact), (rough_loss, rough) = updates
    assert rough_loss == pytest.approx(exact_loss, rel=0.01)
    assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)
