"""The choice of engine, the cache of converted models, and lexical shortlists."""

import concurrent.futures
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import t2t_lite
from t2t_lite import machine
from t2t_lite.data_generators import datagen
from t2t_lite.exporters.exporting import export
from t2t_lite.inference.engines import choice
from t2t_lite.inference.engines.ct2 import converter, shortlist
from t2t_lite.store import cache, checkpoint
from t2t_lite.training import trainer
from t2t_lite.training.evaluation import evaluate
from tests import corpus
from tests.support import ROOT, assert_refused, call, read_json, read_jsonl, snapshot, succeed

LINES = corpus.sentences(30, seed=7)
RELEASED = ROOT / "tests/released/format-1/translation"
WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None;"
    "from t2t_lite.bin import t2t_{0}; t2t_{0}.run()"
)


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    """The folders that models are converted into, beginning with an empty cache."""
    folders, write = [], converter.write
    monkeypatch.setattr(machine, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(converter, "write", lambda *x: (folders.append(x[1]), write(*x)))
    return folders


def engine_of(path, **options):
    return t2t_lite.load(path, **options).predictor.engine.name


def run_without_tensorflow(binary, *arguments, stdin=b""):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW.format(binary), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_auto_takes_ctranslate2_for_a_new_model_and_a_request_that_it_supports(model_dir):
    assert engine_of(model_dir) == engine_of(model_dir, precision="auto") == "CTranslate2"
    assert engine_of(model_dir, precision="bfloat16") == "TensorFlow"
    assert engine_of(model_dir, ensemble_with=[model_dir]) == "TensorFlow"


def test_a_large_model_stays_on_tensorflow_beside_a_gpu(model_dir, monkeypatch):
    monkeypatch.setattr(choice, "sees_a_gpu", lambda: True)
    assert engine_of(model_dir) == "CTranslate2"
    monkeypatch.setattr(choice, "_MIN_WIDTH_FOR_A_GPU", 32)
    assert engine_of(model_dir) == "TensorFlow"


def test_a_released_directory_stays_on_tensorflow_unless_asked_even_once_resumed(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "copy")
    decoded = read_json(folder / "decoded.json")
    asked = t2t_lite.load(folder / "model", engine="ctranslate2")
    assert asked.decode(decoded) == [text for text, _ in decoded.values()]
    trainer.train(folder / "data", folder / "model", train_steps=401, local_eval_frequency=0)
    assert engine_of(folder / "model") == "TensorFlow"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 2.0, "seed": 5, "n_best": 3},
        {"mbr": 4, "top_k": 3},
        {"min_length": 6, "no_repeat_ngram_size": 2, "beam_size": 1},
        {"beam_rule": "hub", "alpha": 2.0},
        {"extra_length": 5000, "beam_size": 1},
    ],
    ids=str,
)
def test_auto_answers_every_request_as_tensorflow_does(model_dir, model, settings):
    found, expected = (
        [x for own in each.search(LINES, **settings) for x in own]
        for each in (t2t_lite.load(model_dir), model)
    )
    assert [x.text for x in found] == [x.text for x in expected]
    np.testing.assert_allclose([x.score for x in found], [x.score for x in expected], atol=1e-3)


def test_the_evaluator_has_the_same_scores_on_each_engine(model_dir, data_dir):
    def scores(**flags):
        out = succeed(call("eval", output_dir=model_dir, data_dir=data_dir, **flags)).out
        pairs = (line.split(" = ") for line in out.splitlines() if "signature" not in line)
        return {name: float(value) for name, value in pairs}

    expected = scores(engine="tensorflow")
    assert scores() == pytest.approx(expected, abs=1e-3)
    assert scores(quantization="int8")["eval_loss"] == pytest.approx(
        expected["eval_loss"], abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["transformer", "pointer_generator", "edit_transducer"])
def test_a_default_model_decodes_and_is_evaluated_without_tensorflow(name, data_dir, tmp_path):
    trainer.train(data_dir, tmp_path, model=name, train_steps=30, local_eval_frequency=0)
    expected = t2t_lite.load(tmp_path, engine="tensorflow").decode(LINES[:3], beam_size=1)
    flags = f"--output_dir={tmp_path}", "--decode_hparams=beam_size=1"
    found = run_without_tensorflow("decoder", *flags, stdin="\n".join(LINES[:3]).encode())
    assert found.splitlines() == expected
    assert "eval_accuracy" in run_without_tensorflow("eval", *flags, f"--data_dir={data_dir}")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"engine": "tensorflow", "quantization": "int8"}, "--quantization=int8 is for CTrans"),
        ({"engine": "ctranslate2", "precision": "bfloat16"}, "--precision=bfloat16 is for Tens"),
        ({"engine": "ctranslate2", "decode_hparams": "temperature=1"}, "without --engine"),
        ({"shortlist": RELEASED / "data"}, "has another vocabulary"),
        (
            {"output_dir": RELEASED.parent / "experts/model", "quantization": "int8"},
            "transformer_moe",
        ),
    ],
)
def test_what_an_engine_cannot_do_is_refused(flags, words, model_dir):
    assert_refused(call("decoder", stdin=b"one", **{"output_dir": model_dir} | flags), words)


def test_a_model_is_converted_once_by_its_checksum_and_never_written_to(
    model_dir, conversions, tmp_path
):
    copy = shutil.copytree(model_dir, tmp_path / "copy")
    before = snapshot(copy)
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        models = list(threads.map(t2t_lite.load, [model_dir, copy, copy]))
    assert [model.decode(["one two"]) for model in models] == [["eins zwei"]] * 3
    assert (len(conversions), snapshot(copy)) == (1, before)

    t2t_lite.load(copy, quantization="int8")
    settings = read_json(copy / "model.json")
    settings["hparams"]["norm_epsilon"] = 0.5
    (copy / "model.json").write_text(json.dumps(settings))
    t2t_lite.load(copy)
    assert len(set(conversions)) == 3


def test_other_weights_under_the_same_name_are_converted_anew(conversions, tmp_path):
    folder = shutil.copytree(RELEASED / "model", tmp_path / "model")
    first = t2t_lite.load(folder, engine="ctranslate2").score(["one"], ["eins"])
    for path in (folder / "checkpoints").iterdir():
        weights = {name: read() / 2 for name, read in checkpoint.read(path, "model").items()}
        checkpoint.write(path, {"model": weights}, checkpoint.read_state(path))
    assert t2t_lite.load(folder, engine="ctranslate2").score(["one"], ["eins"]) != first


@pytest.mark.parametrize("damage", ["a flipped byte", "an empty file", "no checksums"])
def test_a_damaged_conversion_is_replaced(damage, model_dir, conversions):
    t2t_lite.load(model_dir)
    weights = conversions[0] / "model.bin"
    content = bytearray(weights.read_bytes())
    content[len(content) // 2] ^= 0x40
    if damage == "no checksums":
        (conversions[0] / "checksums.txt").unlink()
    else:
        weights.write_bytes(content if damage == "a flipped byte" else b"")
    assert t2t_lite.load(model_dir).decode(["five"]) == ["fünf"]
    assert conversions == [conversions[0]] * 2


def test_it_decodes_when_the_cache_cannot_be_written(model_dir, conversions, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert t2t_lite.load(model_dir).decode(["five"]) == ["fünf"]
    assert "cannot be used" in caplog.text
    assert not conversions[0].exists()


def test_the_cache_evicts_what_was_used_longest_ago(conversions, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 2500)
    for age, key in enumerate("abac"):
        with cache.folder("kind", key, lambda to: (to / "file").write_bytes(bytes(1000))) as path:
            assert path.stat().st_mtime > 1000
            os.utime(path, (age, age))
    assert sorted(path.name for path in (tmp_path / "cache/kind").glob("[a-z]")) == ["a", "c"]


def test_ibm_model_1_finds_each_words_translation_among_words_that_occur_more_often():
    generator = np.random.default_rng(0)
    inputs = [generator.integers(10, 40, generator.integers(2, 9)) for _ in range(300)]
    pairs = [([*x, 1], [*generator.permutation(x + 100), 2, 2, 1]) for x in inputs]
    found = shortlist.best_translations(pairs, 3)
    assert {word: found[word][0] for word in range(10, 40)} == {i: i + 100 for i in range(10, 40)}
    assert {len(candidates) for candidates in found.values()} == {3}


def test_a_shortlist_limits_the_outputs_only_of_inputs_that_its_data_had(model_dir, tmp_path):
    """In this data `two` is never `zwei`, and `three` is missing."""
    table = corpus.write(tmp_path / "pairs.tsv", ["one\teins", "two\tvier", "one two\teins vier"])
    source = corpus.TableFile(table, header="no")
    datagen.generate(corpus.TextFiles(source, source), tmp_path / "data", vocab_from=model_dir)
    exported, _ = export(model_dir, tmp_path / "x", "ctranslate2", shortlist=tmp_path / "data")
    lines = "one", "two", "two three"
    for model in t2t_lite.load(model_dir, shortlist=tmp_path / "data"), t2t_lite.load(exported):
        listed, limited, unlisted = model.decode(lines, beam_size=1, min_length=2)
        assert (listed, unlisted) == ("eins", "zwei drei")
        assert "zwei" not in limited


def test_evaluation_in_training_has_the_latest_weights_and_tensorflows_scores(data_dir, tmp_path):
    settings = {"hparams": "hidden_size=16,num_hidden_layers=1", "eval_examples": 40}
    trainer.train(data_dir, tmp_path, train_steps=8, local_eval_frequency=4, **settings)
    earlier, later = (x for x in read_jsonl(tmp_path / "metrics.jsonl") if "eval_loss" in x)
    last = max((tmp_path / "checkpoints").iterdir())
    expected = evaluate(tmp_path, data_dir, engine="tensorflow", checkpoint_path=last)["eval_loss"]
    assert later["eval_loss"] == pytest.approx(expected, abs=1e-4)
    assert earlier["eval_loss"] != pytest.approx(expected, abs=1e-2)
