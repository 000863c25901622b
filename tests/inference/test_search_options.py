"""Beyond the best beam: n-best lists, sampling, prefixes, MBR, paragraphs and ensembles."""

import shutil

import numpy as np
import pytest
import sacrebleu
import safetensors.numpy

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.inference.settings import DecodeSettings
from tests import corpus
from tests.support import ROOT, assert_refused, call, last_checkpoint, snapshot, succeed

LINES = corpus.sentences(12, seed=99)
SMALL = "hidden_size=16,num_hidden_layers=1,batch_size=256"


@pytest.fixture(scope="module")
def weak_dir(data_dir, built_once):
    """Of another width than `model_dir`, and with three checkpoints."""
    flags = {"train_steps": 30, "local_eval_frequency": 10, "precision": "float32"}
    flags |= {"data_dir": data_dir, "hparams": SMALL}
    return built_once("weak", lambda folder: succeed(call("trainer", output_dir=folder, **flags)))


def test_an_n_best_list_is_distinct_ordered_and_scored_as_the_model_scores(model):
    [outputs] = model.search(["one two three"], DecodeSettings(alpha=0, n_best=6))
    texts, scores = [x.text for x in outputs], [x.score for x in outputs]
    assert len(set(texts)) == 6
    assert texts[0] == "eins zwei drei"
    assert scores == sorted(scores, reverse=True)
    usual = [i for i, text in enumerate(texts) if set(text.split(" ")) <= {*corpus.WORDS.values()}]
    given = model.score(["one two three"] * len(usual), [texts[i] for i in usual])
    assert len(usual) > 2
    np.testing.assert_allclose(given, [scores[i] for i in usual], atol=1e-3)


def test_samples_depend_on_the_seed_and_not_on_the_batch(model):
    def sampled(**settings):
        found = model.search(LINES, DecodeSettings(temperature=3, n_best=3, **settings))
        return [sorted(output.text for output in outputs) for outputs in found]

    assert sampled(seed=1) == sampled(seed=1, batch_size=2) != sampled(seed=2)
    assert any(len(set(texts)) == 3 for texts in sampled(seed=1))


@pytest.mark.parametrize("cutoff", [{"top_k": 1}, {"top_p": 1e-6}])
def test_sampling_from_one_token_is_greedy(model, cutoff):
    assert model.decode(LINES, temperature=50, **cutoff) == model.decode(LINES, beam_size=1)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_outputs_begin_with_their_prefixes(model, beam_size):
    lines, prefixes = ["one two three", "", "four", "two two"], ["fünf", "", "", "zwei"]
    first, *others = model.decode(lines, beam_size, prefixes=prefixes)
    assert first.startswith("fünf")
    assert others == ["", "vier", "zwei zwei"]


def test_minimum_length_and_blocking_hold(model):
    [output] = model.decode(["one"], min_length=5)
    assert len(model.score_pieces(["one"], [output])[0].pieces) >= 5
    assert model.decode(["one one one"]) == ["eins eins eins"]
    assert model.decode(["one one one"], no_repeat_ngram_size=2) != ["eins eins eins"]


def test_mbr_picks_the_sample_with_the_highest_mean_chrf(model):
    how = {"temperature": 2.5, "seed": 3, "extra_length": 4}
    samples = model.search(LINES, DecodeSettings(n_best=8, **how))
    chosen = model.decode(LINES, mbr=8, **how)
    for outputs, text in zip(samples, chosen, strict=True):
        texts = [output.text for output in outputs]
        gains = {a: sum(sacrebleu.sentence_chrf(a, [b]).score for b in texts) for a in texts}
        assert gains[text] == pytest.approx(max(gains.values()))
    assert chosen != [outputs[0].text for outputs in samples]


def test_a_paragraph_comes_back_whole(model):
    sentences = ["One two.", "Three four five!", "Two?"]
    whole = model.decode([" ".join(sentences), "", "one"], split_sentences="en")
    assert whole == [" ".join(filter(None, model.decode(sentences))), "", "eins"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"temperature": 1, "beam_size": 4}, "Drop beam_size"),
        ({"seed": 4}, "Give a temperature"),
        ({"beam_size": 2, "n_best": 3}, "Raise beam_size"),
        ({"mbr": 2, "n_best": 3}, "Lower it"),
        ({"top_p": 0.0}, "above 0"),
        ({"split_sentences": "true"}, "such as en"),
        ({"return_beams": True, "n_best": 2}, "Drop it"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(model, settings, advice):
    with pytest.raises(UserError, match=advice):
        model.search(["one"], DecodeSettings(**settings))


@pytest.mark.slow
def test_an_ensemble_of_a_model_with_itself_is_that_model(model_dir, model):
    twice, settings = t2t_lite.load(model_dir, ensemble_with=[model_dir]), DecodeSettings(n_best=3)
    for ours, theirs in zip(*(x.search(LINES, settings) for x in (twice, model)), strict=True):
        assert [x.text for x in ours] == [x.text for x in theirs]
        np.testing.assert_allclose([x.score for x in ours], [x.score for x in theirs], atol=1e-4)


@pytest.mark.slow
def test_an_ensemble_has_the_mean_of_its_members_probabilities(model_dir, model, weak_dir):
    both, weak = t2t_lite.load(model_dir, ensemble_with=[weak_dir]), t2t_lite.load(weak_dir)
    [[best]] = both.search(["one two"], DecodeSettings(beam_size=1))
    mean, *each = (
        np.exp(x.score_pieces(["one two"], [best.text])[0].log_probs) for x in (both, model, weak)
    )
    np.testing.assert_allclose(mean, np.mean(each, axis=0), atol=1e-5)
    assert best.score == pytest.approx(np.log(mean).sum(), abs=1e-4)


def test_an_ensemble_of_two_vocabularies_is_refused(model_dir):
    other = ROOT / "tests/released/format-1/experts/model"
    result = call("decoder", stdin=b"one\n", output_dir=model_dir, ensemble_with=other)
    assert_refused(result, "another vocabulary")


@pytest.mark.slow
def test_avg_all_writes_the_mean_of_the_last_checkpoints(weak_dir, tmp_path):
    before = snapshot(weak_dir)
    succeed(call("avg_all", model_dir=weak_dir, output_dir=tmp_path / "mean", n=2))
    members = list(map(safetensors.numpy.load_file, sorted(weak_dir.glob("checkpoints/*"))[-2:]))
    mean = last_checkpoint(tmp_path / "mean")
    assert mean.keys() == {name for name in members[0] if name.startswith("model/")}
    for name, weight in mean.items():
        np.testing.assert_allclose(weight, (members[0][name] + members[1][name]) / 2, atol=1e-6)
    assert len(t2t_lite.load(tmp_path / "mean").decode(["one"], beam_size=1)) == 1
    assert snapshot(weak_dir) == before


@pytest.mark.slow
def test_avg_all_refuses_too_few_checkpoints_and_a_folder_in_use(weak_dir, tmp_path):
    late = call("avg_all", model_dir=weak_dir, output_dir=tmp_path / "mean", min_steps=30)
    assert_refused(late, "averaging needs two")
    used = shutil.copytree(weak_dir, tmp_path / "used")
    assert_refused(call("avg_all", model_dir=weak_dir, output_dir=used), "--output_dir")


@pytest.mark.slow
def test_eval_tests_two_models_against_each_other(model_dir, weak_dir, data_dir):
    flags = {"data_dir": data_dir, "baseline_dir": weak_dir, "metrics": "wer,rouge_l"}
    lines = succeed(call("eval", output_dir=model_dir, **flags)).out.splitlines()
    scores = dict(line.removeprefix("eval_").split(" = ") for line in lines)
    assert float(scores["bleu"]) > 90 > float(scores["bleu_baseline"])
    assert float(scores["wer"]) < 10 < float(scores["wer_baseline"])
    assert float(scores["bleu_p_value"]) < 0.01
    assert "tok:13a" in scores["bleu_signature"]


@pytest.mark.slow
def test_autoregressive_evaluation_differs_only_after_a_mistake(model_dir, weak_dir, data_dir):
    def scores(folder, is_own):
        flags = {"output_dir": folder, "data_dir": data_dir, "eval_run_autoregressive": is_own}
        lines = succeed(call("eval", **flags)).out.splitlines()
        return dict(line.split(" = ") for line in lines)

    forced, own = scores(weak_dir, False), scores(weak_dir, True)
    assert own["eval_accuracy_per_sequence"] == forced["eval_accuracy_per_sequence"]
    assert own["eval_loss"] != forced["eval_loss"]
