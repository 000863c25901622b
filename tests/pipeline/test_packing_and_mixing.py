import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from t2t_lite.errors import UserError
from t2t_lite.pipeline import batching, packing
from t2t_lite.pipeline.mixing import MixtureSampler
from tests.support import FEW_EXPERTS, NO_DROPOUT, features, ids, tiny_model

SIZES = [(3, 4), (5, 2), (1, 1), (2, 6), (4, 3), (9, 9)]


def examples_of(sizes):
    return [{"inputs": ids(a, seed=a)[0], "targets": ids(b, seed=9 + a)[0]} for a, b in sizes]


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=30))
def test_each_example_is_in_one_row_whole_with_both_its_sides(sizes):
    examples = examples_of(sizes)
    batch, found = packing.pack(examples, 12), []
    for row, segments in enumerate(batch["targets_segmentation"]):
        for segment in range(1, segments.max() + 1):
            own = {f: batch[f"{f}_segmentation"][row] == segment for f in examples[0]}
            found.append([batch[f][row, own[f]].tolist() for f in own])
            assert all(
                (batch[f"{f}_position"][row, x] == range(x.sum())).all() for f, x in own.items()
            )
    assert sorted(found) == sorted([x.tolist() for x in e.values()] for e in examples)
    assert batch["inputs"].shape[1] == 12


@pytest.mark.parametrize(
    ("name", "kind", "changes"),
    [
        ("transformer", "text", ""),
        ("transformer", "text", "pos=emb,decoder_start_id=3"),
        ("transformer", "text", "self_attention_type=dot_product_rotary"),
        ("transformer", "text", "self_attention_type=dot_product_relative,max_relative_position=3"),
        ("transformer_moe", "text", FEW_EXPERTS),
        ("attention_lm", "language", ""),
    ],
)
def test_packed_and_unpacked_have_the_same_loss_and_gradient(name, kind, changes):
    model = tiny_model([NO_DROPOUT, changes, "pack_dataset=true"], name, kind)
    examples = [{f: e[f] for f in model.problem_hparams.modality} for e in examples_of(SIZES)]
    weights = [weight.value for weight in model.trainable_weights]
    packed, found = packing.pack(examples, 10), []
    assert len(packed["targets"]) == 3
    for batch in (batching.pad(examples), packed):
        with tf.GradientTape() as tape:
            loss = model(batch, training=True, logits_for="none")[1]["training"]
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        found.append(
            np.concatenate([np.ravel(tf.convert_to_tensor(x)) for x in [loss, *gradients]])
        )
    np.testing.assert_allclose(*found, atol=2e-5)


def draws(rates, temperature=1.0, sizes=(900, 100)):
    problem, tasks = features(), np.repeat([0, 1], sizes)
    problem.tasks = {name: {"rate": rate} for name, rate in zip("ab", rates, strict=True)}
    problem.temperature = temperature
    return MixtureSampler(problem, tasks, np.arange(len(tasks)) % 4, 0), tasks


@pytest.mark.parametrize(
    ("rates", "temperature", "share"),
    [([None, None], 1, 0.1), ([None, None], 2, 0.25), ([1, 3], 1, 0.75), ([16, 1], 4, 1 / 3)],
)
def test_each_task_has_its_share_and_goes_round_its_examples(rates, temperature, share):
    source, tasks = draws(rates, temperature)
    assert tasks[source.sample_epoch(0)].mean() == pytest.approx(share, abs=0.005)
    seen = np.bincount(np.concatenate([source.sample_epoch(n) for n in range(4)]), minlength=1000)
    assert seen.min() >= 1 and np.ptp(seen[:900]) <= 1 and np.ptp(seen[900:]) <= 1


def test_a_task_with_no_example_is_named():
    with pytest.raises(UserError, match="task b has no usable"):
        draws([1, 1], sizes=(5, 0))
