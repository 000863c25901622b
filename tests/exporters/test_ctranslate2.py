"""Exports for CTranslate2, against the models that they are made of."""

import subprocess
import sys

import numpy as np
import pytest

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.exporters.exporting import export
from t2t_lite.exporters.verification import sample_inputs
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training import trainer
from t2t_lite.training.evaluation import evaluate
from tests import corpus
from tests.importers.test_hub import LANGUAGES, RECORDED, TINY
from tests.support import assert_refused, call, read_jsonl, succeed

LINES = corpus.sentences(40, seed=99)
SMALL = "hidden_size=16,num_hidden_layers=1,batch_size=256"


@pytest.fixture(scope="module")
def export_dir(model_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctranslate2") / "export"
    flags = {"output_dir": model_dir, "export_dir": folder, "format": "ctranslate2"}
    assert "own output for 14 of 14" in succeed(call("exporter", **flags)).out
    return folder


@pytest.mark.parametrize(
    "settings",
    [{"beam_size": 1}, {"beam_size": 4}, {"beam_size": 1, "min_length": 5, "max_length": 6}],
)
def test_float32_searches_as_the_model_does(export_dir, model, settings):
    ours, theirs = (
        [best for [best] in each.search(LINES, DecodeSettings(**settings, protect="off"))]
        for each in (model, t2t_lite.load(export_dir))
    )
    assert [(x.text, x.is_cut) for x in theirs] == [(x.text, x.is_cut) for x in ours]
    np.testing.assert_allclose([x.score for x in theirs], [x.score for x in ours], atol=1e-3)


def test_a_truncated_line_of_check_inputs_is_warned_of(model_dir, tmp_path, caplog):
    lines = corpus.write(tmp_path / "inputs", ["one", "", "two " * 9])
    found = open_model(model_dir, Options(hparams="max_input_seq_length=4"))
    _, truncated = sample_inputs(found, ModelDir(model_dir), lines)
    assert len(truncated) == 4
    assert caplog.messages[-1].startswith("line 3: the input is truncated to 4 tokens")


def test_scores_prefixes_and_attention_are_the_models(export_dir, model):
    exported, targets = t2t_lite.load(export_dir), list(map(corpus.translate, LINES[::-1]))
    np.testing.assert_allclose(
        exported.score(LINES, targets), model.score(LINES, targets), atol=1e-3
    )
    prefixes = ["", "drei", "eins zwei", ""] * 10
    assert exported.decode(LINES, 1, prefixes=prefixes) == model.decode(LINES, 1, prefixes=prefixes)
    ours, theirs = (
        [best.score for [best] in each.search(LINES, prefixes=prefixes, beam_size=1)]
        for each in (model, exported)
    )
    np.testing.assert_allclose(theirs, ours, atol=1e-3)
    ours, theirs = (each.attention("one two three").mean for each in (model, exported))
    np.testing.assert_allclose(theirs, ours, atol=1e-4)
    with pytest.raises(UserError, match="Sample with the original"):
        exported.decode(LINES, temperature=1)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_an_output_at_its_length_limit_does_not_depend_on_its_batch(export_dir, beam_size):
    """Outputs must have 8 tokens, which is over the limit of the short lines alone."""
    exported, settings = t2t_lite.load(export_dir), {"min_length": 8, "extra_length": 3}
    together, alone = (
        [best for [best] in exported.search(LINES, beam_size=beam_size, batch_size=n, **settings)]
        for n in (32, 1)
    )
    assert {x.is_cut for x in alone} == {True, False}
    assert [(x.text, x.is_cut) for x in together] == [(x.text, x.is_cut) for x in alone]
    np.testing.assert_allclose([x.score for x in together], [x.score for x in alone], atol=1e-3)


def test_int8_is_smaller_and_still_translates(model_dir, data_dir, export_dir, tmp_path):
    folder, _ = export(model_dir, tmp_path / "int8", "ctranslate2", quantization="int8")
    scores = evaluate(folder, data_dir, baseline_dir=model_dir)
    assert scores["eval_bleu"] == pytest.approx(scores["eval_bleu_baseline"], abs=5)
    assert scores["eval_loss"] == pytest.approx(scores["eval_loss_baseline"], abs=0.02)
    assert scores["eval_bleu_p_value"] > 0.05
    assert "eval_accuracy" not in scores
    found = t2t_lite.load(folder).decode(LINES)
    assert np.mean([a == corpus.translate(b) for a, b in zip(found, LINES, strict=True)]) > 0.9
    assert (folder / "model.bin").stat().st_size < (export_dir / "model.bin").stat().st_size


@pytest.mark.slow
def test_the_decoder_runs_it_without_tensorflow(export_dir):
    program = (
        "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None;"
        "from t2t_lite.bin import t2t_decoder; t2t_decoder.run()"
    )
    line = [sys.executable, "-c", program, f"--output_dir={export_dir}"]
    done = subprocess.run(line, input=b"one five\n\ntwo\n", capture_output=True, check=False)
    assert done.stdout.decode() == "eins fünf\n\nzwei\n", done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("family", TINY)
def test_a_hub_model_scores_as_in_transformers(family, tmp_path):
    source, cases = RECORDED / "hub" / family, read_jsonl(RECORDED / f"hub/{family}.jsonl")
    succeed(call("import", source=source, output_dir=tmp_path / "m", **LANGUAGES.get(family, {})))
    inputs, targets = ([case[side] for case in cases] for side in ("input", "target"))
    lines = corpus.write(tmp_path / "inputs", inputs)
    folder, agreement = export(tmp_path / "m", tmp_path / "x", "ctranslate2", check_inputs=lines)
    assert agreement.same == agreement.samples
    scores = t2t_lite.load(folder).score(inputs, targets)
    np.testing.assert_allclose(scores, [sum(case["token_log_probs"]) for case in cases], atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ende", "postnorm_unshared", "relative"])
def test_a_model_of_t2ts_is_exported_as_it_stands(name, golden, tmp_path):
    source = golden / "checkpoints" / f"transformer_{name}" / "model"
    lines = corpus.write(tmp_path / "inputs", ["A dog runs.", "Two men sit on a bench."])
    _, agreement = export(source, tmp_path / "x", "ctranslate2", check_inputs=lines)
    assert (agreement.same, agreement.samples) == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "name"),
    [
        ({"model": "lstm_seq2seq", "hparams": "hidden_size=16"}, "the model lstm_seq2seq"),
        ({"hparams": f"{SMALL},layer_preprocess_sequence=none"}, "layer_preprocess_sequence"),
    ],
)
def test_a_model_that_it_cannot_express_is_refused_by_name(how, name, data_dir, tmp_path):
    trainer.train(data_dir, tmp_path / "model", train_steps=1, local_eval_frequency=0, **how)
    flags = {"output_dir": tmp_path / "model", "export_dir": tmp_path / "x"}
    assert_refused(call("exporter", format="ctranslate2", **flags), name, "saved_model")
    assert not (tmp_path / "x").exists()


def test_an_export_is_not_mistaken_for_a_model(export_dir, model_dir, data_dir, tmp_path):
    training = {"data_dir": data_dir, "train_steps": 1}
    for binary, flags in [
        ("exporter", {"output_dir": export_dir, "export_dir": tmp_path / "a"}),
        ("trainer", {"output_dir": export_dir, **training}),
        ("trainer", {"output_dir": tmp_path / "b", "warm_start_from": export_dir, **training}),
        ("eval", {"output_dir": export_dir, "data_dir": data_dir, "metrics": "accuracy"}),
        ("eval", {"output_dir": export_dir, "data_dir": data_dir, "eval_run_autoregressive": True}),
        ("decoder", {"output_dir": model_dir, "ensemble_with": export_dir}),
    ]:
        assert_refused(call(binary, **flags), "CTranslate2")
