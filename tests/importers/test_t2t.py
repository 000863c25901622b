"""Checkpoints of Tensor2Tensor 1.15.7 against what it computed from them."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import t2t_lite
from t2t_lite.data_generators import datagen
from t2t_lite.importers.opening import open_model
from t2t_lite.modalities.cross_entropy import padded_cross_entropy
from tests import corpus
from tests.support import (
    assert_refused,
    call,
    last_checkpoint,
    read_json,
    read_jsonl,
    snapshot,
    succeed,
)

NAMES = ["ende", "postnorm_unshared", "lm", "relative"]


@pytest.fixture
def recorded(golden):
    return lambda name: golden / "checkpoints" / f"transformer_{name}"


@pytest.fixture
def source(recorded, tmp_path):
    """A copy of the model whose `target_space_id` is 8, to be corrupted."""
    copy = shutil.copytree(
        recorded("postnorm_unshared") / "model", tmp_path / "source", copy_function=shutil.copyfile
    )
    copy.chmod(0o755)
    return copy


def assert_recorded_logits(folder, model_dir):
    model, batch = open_model(model_dir).build(), dict(np.load(folder / "logits.npz"))
    wanted, forward = batch.pop("logits"), read_json(folder / "forward.json")
    logits, losses = model(batch)
    real = batch["targets"] > 0
    np.testing.assert_allclose(logits.numpy()[real], wanted[real], atol=1e-4)
    assert float(losses["training"]) == pytest.approx(forward["eval_mode_loss"], abs=1e-5)
    if "loss_sum_smoothed" in forward:
        total, _ = padded_cross_entropy(logits, batch["targets"], 0.1)
        assert float(total) == pytest.approx(forward["loss_sum_smoothed"], rel=1e-5)
    encoded = model.problem_hparams.vocabulary["targets"].encode(forward["targets_text"][0])
    assert [*encoded, 1] == batch["targets"][0][real[0]].tolist()


@pytest.mark.parametrize("name", NAMES)
def test_logits_and_losses_are_t2ts(recorded, name, tmp_path):
    succeed(call("import", source=recorded(name) / "model", output_dir=tmp_path))
    assert_recorded_logits(recorded(name), tmp_path)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        pytest.param("greedy", "beam_size=1", marks=pytest.mark.slow),
        ("beam4", "beam_size=4,alpha=0.6"),
        ("beam4_all", "return_beams=True,write_beam_scores=True"),
    ],
)
def test_t2ts_own_command_writes_t2ts_own_file(recorded, file, settings, tmp_path):
    folder = recorded("ende")
    before = snapshot(folder)
    result = call(
        "decoder",
        output_dir=folder / "model",
        data_dir=folder / "model",
        problem="translate_ende_multi30k",
        model="transformer",
        hparams_set="transformer_base",
        hparams="num_hidden_layers=2,hidden_size=64,num_heads=4,filter_size=256",
        decode_hparams=settings,
        decode_from_file=folder / "inputs.txt",
        decode_to_file=tmp_path / "out",
    )
    succeed(result)
    assert (tmp_path / "out").read_bytes() == (folder / f"t2t_decoder_{file}.txt").read_bytes()
    assert snapshot(folder) == before


def test_the_import_reports_the_lines_that_it_reproduces(recorded, tmp_path):
    folder = recorded("ende")
    lines = (folder / "t2t_decoder_beam4.txt").read_text("utf-8").splitlines()
    lines[6] += " nicht"
    files = {
        "check_inputs": folder / "inputs.txt",
        "check_outputs": corpus.write(tmp_path / "old", lines),
    }
    result = call("import", source=folder / "model", output_dir=tmp_path / "model", **files)
    assert succeed(result).out == "Reproduced 99 of 100 lines.\nThese differ: 7.\n"


def rewrite(folder, change):
    """Replaces the checkpoint with one shard of `change(variables)`, as T2T's averaging does."""
    reader = tf.train.load_checkpoint(str(folder))
    found = change({name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()})
    for path in [*folder.glob("model.ckpt*"), folder / "checkpoint"]:
        path.unlink()
    names, tensors = list(found), [tf.constant(value) for value in found.values()]
    prefix = str(folder / "averaged.ckpt-0")
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
    )


def without_slots(variables):
    return {name: value for name, value in variables.items() if not name.startswith("training/")}


def test_what_is_not_recorded_is_asked_for(recorded, source, tmp_path):
    rewrite(source, without_slots)
    (source / "hparams.json").unlink()
    flags = {"source": source, "output_dir": tmp_path / "model"}
    assert_refused(call("import", **flags), "hparams.json", "--hparams_set")
    flags["hparams_set"] = "transformer_base_v1"
    flags["hparams"] = "num_hidden_layers=2,hidden_size=32,num_heads=2,filter_size=64"
    assert_refused(call("import", **flags), "--target_space_id")
    succeed(call("import", **flags, target_space_id=8))
    assert_recorded_logits(recorded("postnorm_unshared"), tmp_path / "model")


def with_variable(name):
    return lambda folder: rewrite(folder, lambda found: found | {name: np.zeros(1, np.float32)})


def with_hparams(**values):
    def corrupt(folder):
        (folder / "hparams.json").write_text(
            json.dumps(read_json(folder / "hparams.json") | values)
        )

    return corrupt


def cut(pattern):
    def corrupt(folder):
        path = max(folder.glob(pattern), key=lambda path: path.stat().st_size)
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-9]))

    return corrupt


@pytest.mark.parametrize(
    ("corrupt", "flags", "words"),
    [
        (cut("*.data-*"), {}, ["data-00001-of-00002", "cut short"]),
        (cut("*.index"), {}, ["model.ckpt-60.index", "cut short"]),
        (lambda f: next(f.glob("*-00000-of-*")).unlink(), {}, ["data-00000-of-00002 is missing"]),
        (cut("vocab.*"), {}, ["713 entries", "subwords.de has 704"]),
        (with_variable("transformer/body/gate/kernel"), {}, ["no place", "body/gate/kernel"]),
        (with_variable("body/encoder/qkv_transform_single/kernel"), {}, ["2017"]),
        (with_hparams(proximity_bias=True), {}, ["hparams.json", "proximity_bias"]),
        (with_hparams(num_hidden_layers=1), {}, ["no place", "layer_1"]),
        (with_hparams(), {"target_space_id": 0}, ["--target_space_id=8"]),
        (with_hparams(), {"model": "lstm_seq2seq"}, ["is a transformer"]),
    ],
)
def test_a_faulty_source_is_named_and_leaves_nothing(source, tmp_path, corrupt, flags, words):
    corrupt(source)
    assert_refused(call("import", source=source, output_dir=tmp_path / "model", **flags), *words)
    assert list(tmp_path.iterdir()) == [source]


def test_a_named_vocabulary_of_the_wrong_size_is_refused(source, tmp_path):
    english = next(source.glob("vocab.*.en"))
    result = call("import", source=source, output_dir=tmp_path / "model", vocab_file=english)
    assert_refused(result, english, "492", "713")


def test_an_unsupported_training_setting_does_not_stop_decoding(recorded, source):
    with_hparams(optimizer="Adafactor", symbol_dropout=0.1)(source)
    assert_recorded_logits(recorded("postnorm_unshared"), source)


@pytest.mark.slow
def test_training_resumes_from_t2ts_step_and_adam_state(source, tmp_path):
    model, data, before = tmp_path / "model", tmp_path / "data", snapshot(source)
    succeed(call("import", source=source, output_dir=model))
    datagen.generate(corpus.TextFiles(corpus.files(tmp_path, 30)), data, vocab_from=model)
    flags = {"data_dir": data, "schedule": "train", "precision": "float32"}
    assert_refused(call("trainer", output_dir=source, **flags), "t2t-import")
    succeed(call("trainer", output_dir=model, train_steps=61, **flags))
    succeed(
        call(
            "trainer", output_dir=tmp_path / "warm", warm_start_from=source, train_steps=1, **flags
        )
    )
    assert snapshot(source) == before

    # One step of Adam, worked out from T2T's own slots, rate and step.
    reader, after = tf.train.load_checkpoint(str(source)), last_checkpoint(model)
    theirs = "transformer/body/encoder/layer_1/ffn/conv2/bias"
    ours = "encoder/layer_1/feed_forward/network/narrow/bias"
    old_m, old_v = (reader.get_tensor(f"training/{theirs}/{slot}") for slot in ("Adam", "Adam_1"))
    m, v = after[f"optimizer/{ours}/m"], after[f"optimizer/{ours}/v"]
    np.testing.assert_allclose(v, 0.98 * old_v + 0.02 * ((m - 0.9 * old_m) / 0.1) ** 2, rtol=1e-3)
    rate = 0.1 * 0.002 * 5000 / 32**0.5 * 61 / 100**1.5 * (1 - 0.98**61) ** 0.5 / (1 - 0.9**61)
    expected = reader.get_tensor(theirs) - rate * m / (np.sqrt(v) + 1e-9)
    np.testing.assert_allclose(after[f"model/{ours}"], expected, atol=1e-6)
    for folder, step in {model: 61, tmp_path / "warm": 1}.items():
        assert read_jsonl(folder / "metrics.jsonl")[-1]["step"] == step
        assert t2t_lite.load(folder).predictor.problem.target_space_id == 8
