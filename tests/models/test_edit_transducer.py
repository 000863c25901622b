"""The edit transducer: its lattice against brute force, and its search against its scores."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.encoders.symbol_encoder import SymbolEncoder
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.layers import edit_lattice
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.pipeline import batching
from tests import corpus, kinds

SAMPLES = [{"inputs": x, "targets": y} for x, y in corpus.inflections(60)]
VOCABULARY = SymbolEncoder.build_from_samples(lambda: SAMPLES)
ENCODERS = {side: VOCABULARY.for_side(side) for side in SAMPLES[0]}


def transducer(members=2, precision="float32"):
    problem = ProblemHParams(
        dict.fromkeys(ENCODERS, "symbol:default"),
        dict.fromkeys(ENCODERS, VOCABULARY.vocab_size),
        ENCODERS,
    )
    hparams = registry.hparams("edit_transducer_lite")
    keras.utils.set_random_seed(0)
    hparams.parse(f"hidden_size=8,ensemble_size={members}")
    model = build_model("edit_transducer", hparams, problem, precision)
    for layer in (model.insertions, model.substitutions):  # Or all edits would be about as likely.
        layer.table.assign(layer.table * 30)
    return model


def batch_of(samples):
    return batching.pad([{s: [*ENCODERS[s].encode(x[s]), 1] for s in x} for x in samples])


def log_probs(model, batch):
    scores, _ = model.target_modality.judge(model(batch)[0], batch["targets"])
    return np.where(batch["targets"] > 0, scores, 0)


def test_the_forward_algorithm_sums_over_all_paths():
    delete, stay, move = np.random.default_rng(0).uniform(0.05, 0.4, [3, 4, 5])

    @functools.cache
    def paths(written, head, length):
        if head == 5:
            return 0
        if written == length:
            return 1
        writing = stay[written, head] * paths(written + 1, head, length)
        writing += move[written, head] * paths(written + 1, head + 1, length)
        return writing + delete[written, head] * paths(written, head + 1, length)

    move[:, -1] = 1e-30  # The last position is EOS, whose copy ends the output.
    edits = edit_lattice.Edits(
        *(tf.constant(np.log([[x, x]]), tf.float32) for x in (delete, stay, move))
    )
    found = edit_lattice.log_likelihood(edit_lattice.reach(edits), edits, tf.constant([4, 2]))
    np.testing.assert_allclose(np.exp(found[0]), [paths(0, 0, 4), paths(0, 0, 2)], rtol=1e-4)


def test_the_search_scores_its_outputs_as_teacher_forcing_does():
    model, batch = transducer(), batch_of(SAMPLES[:3])
    found = model.infer(batch, 2, beam_size=3, top_beams=3)
    for beam in range(3):
        scored = log_probs(model, batch | {"targets": found["outputs"][:, beam].numpy()})
        np.testing.assert_allclose(scored.sum(1), found["scores"][:, beam], atol=1e-3)


def test_a_score_depends_neither_on_the_batch_nor_on_later_targets():
    model, short = transducer(), {"inputs": "ka N;PL", "targets": "kat"}
    alone = log_probs(model, batch_of([short]))[0]
    others = [{"inputs": "limusapa V;PST;PL", "targets": "ulimusapat"}, short | {"targets": "kak"}]
    together = log_probs(model, batch_of([short, *others]))
    np.testing.assert_allclose(together[0, :4], alone, atol=1e-4)
    np.testing.assert_allclose(together[2, :2], alone[:2], atol=1e-4)


def test_an_ensemble_is_the_mean_of_members_that_share_nothing():
    ensemble, member, batch = transducer(), transducer(1), batch_of(SAMPLES[:3])
    probs, losses = [], []
    for number in range(2):
        for name, weight in named_weights(member).items():
            axis = 1 if name.endswith("table") else 0
            weight.assign(np.split(named_weights(ensemble)[name].numpy(), 2, axis)[number])
        logits, loss = member(batch)
        probs.append(np.exp(logits))
        losses.append(loss["training"])
    logits, loss = ensemble(batch)
    np.testing.assert_allclose(np.exp(logits), np.mean(probs, 0), atol=1e-5)
    np.testing.assert_allclose(np.exp(logits).sum(2)[batch["targets"] > 0], 1, atol=1e-3)
    assert float(loss["training"]) == pytest.approx(np.mean(losses), rel=1e-4)


def test_tags_count_but_not_their_order_nor_an_unknown_one():
    model = transducer()
    inputs = ["ka V;PST;PL", "ka V;PL;PST", "ka V;PST;PL;NEG", "ka V;PST;SG"]
    scores = log_probs(model, batch_of([{"inputs": x, "targets": "ukat"} for x in inputs])).sum(1)
    np.testing.assert_allclose(scores[1:3], scores[0], atol=1e-4)
    assert abs(scores[3] - scores[0]) > 0.01


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_gives_nearly_the_same_loss(precision):
    batch = batch_of(SAMPLES[:3])
    exact, half = (transducer(precision=x)(batch)[1]["training"] for x in ("float32", precision))
    assert float(half) == pytest.approx(float(exact), rel=0.05)


@pytest.mark.parametrize(
    ("inputs", "changes", "words"),
    [
        ("audio", "", "reads only text"),
        ("text", "consistency=1", "no consistency"),
        ("text", "label_smoothing=0.1", "label_smoothing"),
        ("text", "pack_dataset=true", "Drop the packing"),
    ],
)
def test_what_it_cannot_do_is_refused(inputs, changes, words):
    with pytest.raises(UserError, match=words):
        kinds.model_and_batch("edit_transducer", inputs, "text", changes)
