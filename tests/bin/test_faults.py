"""Kills, full disks, corrupt files, concurrent writers and untrusted models."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import t2t_lite
from t2t_lite.store import checkpoint
from t2t_lite.store.model_dir import ModelDir
from tests import corpus
from tests.bin.test_trainer import SMALL, on_step, untimed_metrics
from tests.support import (
    assert_refused,
    call,
    last_checkpoint,
    read_json,
    snapshot,
    spawn,
    succeed,
)


@pytest.fixture
def copy(model_dir, tmp_path):
    return ModelDir(shutil.copytree(model_dir, tmp_path / "model"))


def flip_a_byte(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def states_after_kills(folder, monkeypatch, run):
    """Copies of `folder` as a kill would leave it, before each rename and removal in `run`."""
    copies = []

    def watched(usual):
        def operation(path, *arguments, **options):
            if Path(path).is_relative_to(folder) and not Path(path).name.endswith(".lock"):
                copies.append(folder.with_name(f"killed-{len(copies)}"))
                shutil.copytree(folder, copies[-1], ignore=shutil.ignore_patterns("*.lock"))
            return usual(path, *arguments, **options)

        return operation

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        run(folder)
    return copies


def files(folder):
    return {path.relative_to(folder): content for path, content in snapshot(folder).items()}


def test_datagen_is_finished_after_a_kill_at_any_write(tmp_path, monkeypatch):
    def generate(folder, count=60):
        pair = corpus.files(tmp_path, count, seed=count)
        flags = {"train_inputs": pair.inputs, "train_targets": pair.targets}
        succeed(call("datagen", data_dir=folder, vocab_type="token", **flags))

    generate(tmp_path / "data", count=3)  # Its vocabulary must not outlive it.
    copies = states_after_kills(tmp_path / "data", monkeypatch, generate)
    assert len(copies) > 10
    for folder in copies:
        generate(folder)
        assert files(folder) == files(tmp_path / "data")


def test_an_import_is_finished_after_a_kill_at_any_write(model_dir, tmp_path, monkeypatch):
    def run(folder):
        return succeed(call("import", source=model_dir, output_dir=folder / "model"))

    (tmp_path / "whole").mkdir()
    copies = states_after_kills(tmp_path / "whole", monkeypatch, run)
    for folder in (copies[0], copies[len(copies) // 2], copies[-1]):
        assert not (folder / "model").exists()
        run(folder)
        assert files(folder) == files(tmp_path / "whole")
    assert "Nothing to do" in run(tmp_path / "whole").err


@pytest.mark.slow
def test_an_export_cleans_up_after_a_killed_one_of_another_version(
    model_dir, tmp_path, monkeypatch
):
    def export(folder):
        succeed(call("exporter", output_dir=model_dir, export_dir=folder))

    killed = states_after_kills(tmp_path / "whole", monkeypatch, export)[-1]
    (killed / "9999999999").mkdir()
    export(killed)
    assert sorted(path.name for path in killed.iterdir()) == ["10000000000", "9999999999"]


@pytest.mark.slow
def test_a_mixture_with_augmentation_and_patience_resumes_bit_for_bit(tmp_path, monkeypatch):
    pairs = [corpus.files(tmp_path, count) for count in (100, 40)]
    flags = {
        f"train_{side}": ",".join(str(getattr(pair, side)) for pair in pairs)
        for side in ("inputs", "targets")
    }
    succeed(call("datagen", data_dir=tmp_path / "data", corpus_weights="1,2", **flags))
    flags = SMALL | {"data_dir": tmp_path / "data", "train_steps": 9, "local_eval_frequency": 3}
    flags |= {"eval_early_stopping_steps": 30, "log_step_count_steps": 2}
    flags["hparams"] += ",relu_dropout=0.2,average_decay=0.9,augmentation=token_dropout:0.2"

    def train(folder):
        succeed(call("trainer", output_dir=folder, **flags))

    copies = states_after_kills(whole := tmp_path / "whole", monkeypatch, train)
    torn = next(x for x in copies if list(x.glob("checkpoints/.step-00000006*")))
    train(torn)
    np.testing.assert_equal(last_checkpoint(torn), last_checkpoint(whole))
    assert untimed_metrics(torn) == untimed_metrics(whole)
    assert not list(torn.rglob(".*"))


def test_a_full_disk_keeps_the_last_good_checkpoint(copy, data_dir, monkeypatch):
    def full(item):
        yield b"some"
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = snapshot(copy.checkpoints_path)
    monkeypatch.setattr(checkpoint, "_blocks", full)
    flags = {"train_steps": 401, "keep_checkpoint_max": 1, "schedule": "train"}
    result = call("trainer", data_dir=data_dir, output_dir=copy.path, **flags)
    assert_refused(result, "step-00000401", "space")
    assert snapshot(copy.checkpoints_path) == before


@pytest.mark.slow
def test_a_damaged_checkpoint_is_skipped_while_others_read_and_are_refused(
    copy, data_dir, monkeypatch
):
    flags = {"data_dir": data_dir, "output_dir": copy.path, "schedule": "train"}
    shutil.copy(copy.checkpoint_path(400), copy.checkpoint_path(401))
    flip_a_byte(copy.checkpoint_path(401), -5)
    meanwhile = []

    def others(_):
        meanwhile.append(spawn("trainer", train_steps=500, **flags))
        meanwhile.append(t2t_lite.load(copy.path).decode(["one two"]))

    on_step(monkeypatch, 402, others)
    said = succeed(call("trainer", train_steps=402, **flags)).err
    assert "step-00000401.safetensors is damaged" in said
    assert "goes back to step-00000400" in said
    assert_refused(meanwhile[0], "Another trainer", copy.path)
    assert meanwhile[1] == ["eins zwei"]
    assert copy.steps()[-1] == 402


def test_a_decoder_warns_as_it_falls_back_and_refuses_when_nothing_is_left(copy):
    shutil.copy(best := copy.best_checkpoint(), copy.checkpoint_path(1))
    flip_a_byte(best, -5)
    result = succeed(call("decoder", output_dir=copy.path, stdin=b"one\n"))
    assert result.out == "eins\n"
    assert f"warning: {best} is damaged" in result.err
    for path in copy.checkpoints_path.iterdir():
        path.write_bytes(b"")
    assert_refused(call("decoder", output_dir=copy.path), "is damaged")


def test_a_reader_outlives_the_checkpoint_that_it_had_chosen(copy, monkeypatch):
    verify = checkpoint.verify

    def pruned_meanwhile(path):
        if not copy.checkpoint_path(500).exists():
            path.rename(copy.checkpoint_path(500))
        verify(path)

    monkeypatch.setattr(checkpoint, "verify", pruned_meanwhile)
    assert copy.best_checkpoint() == copy.checkpoint_path(500)


@pytest.mark.parametrize("place", [100, -10])
def test_a_damaged_shard_is_named(place, data_dir, tmp_path):
    data = shutil.copytree(data_dir, tmp_path / "data")
    flip_a_byte(shard := next(data.glob("*-train-*")), place)
    flags = SMALL | {"train_steps": 50, "schedule": "train"}
    assert_refused(call("trainer", data_dir=data, output_dir=tmp_path / "model", **flags), shard)


@pytest.mark.skipif(sys.platform == "win32", reason="links need special rights")
@pytest.mark.parametrize("pattern", ["model.json", "vocab.*", "checkpoints", "checkpoints/*"])
def test_an_untrusted_model_cannot_link_to_a_file_outside(pattern, copy, tmp_path):
    path = max(copy.path.glob(pattern))
    path.symlink_to(path.rename(tmp_path / "private"))
    assert_refused(call("decoder", output_dir=copy.path), path, "leads out")


def test_an_untrusted_model_runs_none_of_its_files_and_opens_no_other(copy, tmp_path):
    for name in ("__init__.py", "sitecustomize.py", "trap.py"):
        (copy.path / name).write_text("raise SystemExit('it ran')")
    settings = read_json(copy.settings_path)
    for name in ("model", "problem", "hparams_set"):
        copy.settings_path.write_text(json.dumps(settings | {name: "trap"}))
        result = call("decoder", output_dir=copy.path)
        assert "it ran" not in result.err
        assert result.status == (name == "model")

    vocabulary = settings["problem_hparams"]["vocabulary"]["inputs"]
    vocabulary["file"] = str(shutil.copy(copy.path / vocabulary["file"], tmp_path / "private"))
    copy.settings_path.write_text(json.dumps(settings))
    assert_refused(call("decoder", output_dir=copy.path), "outside file")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send a child these signals")
def test_datagen_leaves_cleanly_on_a_signal(tmp_path):
    (tmp_path / "endless.py").write_text(
        "import itertools, os, signal\n"
        "from t2t_lite import registry\n"
        "from t2t_lite.data_generators import text_problems\n"
        "@registry.register_problem\n"
        "class Endless(text_problems.Text2SelfProblem):\n"
        "    is_generate_per_split, vocab_type = False, 'character'\n"
        "    def generate_samples(self, *_):\n"
        "        for number in itertools.count():\n"
        "            yield {'targets': 'text'}\n"
        "            if number == 5000: os.kill(os.getpid(), signal.SIGTERM)\n"
    )
    flags = {"problem": "endless", "t2t_usr_dir": tmp_path / "endless.py"}
    assert_refused(spawn("datagen", data_dir=tmp_path / "data", **flags), "Interrupted")
    assert not (tmp_path / "data").exists()
