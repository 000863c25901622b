"""Folders behind `tf.io.gfile`, on a system that cannot rename and may fail in mid-write."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options
from t2t_lite.store import remote
from t2t_lite.store.data_dir import DataDir
from t2t_lite.store.mirror import Mirror
from t2t_lite.store.model_dir import ModelDir
from tests import corpus
from tests.bin.test_trainer import SMALL
from tests.support import ROOT, assert_refused, call, last_checkpoint, succeed


@pytest.fixture
def move_to_a_new_machine(tmp_path, monkeypatch):
    caches = (tmp_path / f"cache-{number}" for number in itertools.count())
    monkeypatch.setattr(tf.io.gfile, "rename", None)
    return lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(next(caches)))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.name: path.read_text() for path in files if not path.name.startswith(".")}


@pytest.mark.slow
def test_every_command_works_through_gfile(tmp_path, move_to_a_new_machine):
    def run(binary, **flags):
        move_to_a_new_machine()
        return succeed(call(binary, **flags))

    bucket, pair = f"ram://{tmp_path.name}", corpus.files(tmp_path, 200)
    tf.io.gfile.makedirs(bucket)
    tf.io.gfile.copy(pair.inputs, f"{bucket}/text.en")
    texts = {"train_inputs": f"{bucket}/*.en", "train_targets": pair.targets}
    run("datagen", data_dir=f"{bucket}/data", **texts)
    assert f"{bucket}/data is up to date" in run("datagen", data_dir=f"{bucket}/data", **texts).err
    flags = SMALL | {"data_dir": f"{bucket}/data", "keep_checkpoint_max": 1, "schedule": "train"}
    flags["hparams"] += ",learning_rate_schedule=constant"
    for steps, place in [(2, bucket), (4, bucket), (4, tmp_path)]:
        run("trainer", output_dir=f"{place}/model", train_steps=steps, **flags)
    assert tf.io.gfile.listdir(f"{bucket}/model/checkpoints") == ["step-00000004.safetensors"]
    run("import", source=f"{bucket}/model", output_dir=f"{bucket}/copy")

    move_to_a_new_machine()
    folders = [remote.for_reading(f"{bucket}/model"), tmp_path / "model"]
    np.testing.assert_equal(*map(last_checkpoint, folders))
    scores = [t2t_lite.load(x).score(["one"], ["eins"]) for x in (f"{bucket}/copy", folders[1])]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("as_one", [False, True])
def test_a_write_that_dies_at_any_point_shows_no_torn_file(
    as_one, tmp_path, move_to_a_new_machine, monkeypatch
):
    old, new = {} if as_one else {"a": "old a"}, {"a": "new a", "b": "new b"}

    def write(url, files):
        move_to_a_new_machine()
        with remote.for_writing(url, "test") as folder:
            for name, text in files.items():
                (folder / name).write_text(text)
            remote.publish(folder, as_one)

    def dying(usual, calls):
        def operation(*paths, **options):
            if next(calls) < 0:
                return usual(*paths, **options)
            if len(paths) == 2 and "://" in paths[1]:
                Path(paths[1].removeprefix("file://")).write_text("torn")
            raise tf.errors.UnavailableError(None, None, "the network is down")

        return operation

    for good_calls in itertools.count():
        url = f"file://{tmp_path}/bucket-{good_calls}"
        write(url, old)
        with monkeypatch.context() as patch:
            calls = itertools.count(-good_calls)
            for name in ("copy", "remove"):
                patch.setattr(tf.io.gfile, name, dying(getattr(tf.io.gfile, name), calls))
            try:
                write(url, new)
                break
            except UserError as error:
                assert "the network is down" in str(error)
        move_to_a_new_machine()
        assert contents(remote.for_reading(url)) in (
            [{}, new] if as_one else [old, {"a": "new a"}, new]
        )
        write(url, new)
        assert contents(Path(url.removeprefix("file://"))) == new
    assert good_calls > 4


def test_a_writer_stops_when_another_machine_takes_over(tmp_path):
    url = f"ram://{tmp_path.name}"
    with pytest.raises(UserError, match="taken over"), remote.for_writing(url, "test") as folder:
        Mirror(url, tmp_path / "elsewhere").claim()
        (folder / "late").write_text("x")
    assert not tf.io.gfile.exists(f"{url}/late")


def test_an_address_that_cannot_be_used_is_named(tmp_path):
    assert_refused(call("decoder", output_dir="nowhere://bucket/model"), "nowhere://bucket/model")
    refused = call("decoder", output_dir=tmp_path, decode_to_file="ram://out")
    assert_refused(refused, "--decode_to_file", "local path")


@pytest.mark.parametrize("kind", [DataDir, ModelDir])
def test_only_open_fetches_a_remote_directory(kind, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("remote")
    assert contents(kind.open(tmp_path.as_uri()).path) == {"file": "remote"}
    monkeypatch.setattr(Mirror, "pull", None)
    with pytest.raises(UserError, match="must be on this machine"):
        kind(tmp_path.as_uri())


def test_a_checkpoint_and_a_vocabulary_of_t2ts_may_be_remote(tmp_path):
    source = ROOT / "tests/recorded/t2t/prepend"
    (vocabulary,) = source.glob("vocab*")
    remotely = {"checkpoint_path": f"{source.as_uri()}/model.ckpt-300"}
    found = open_model(source, Options(vocab_file=vocabulary.as_uri(), **remotely))
    assert (found.step, "mirrors" in found.origin.parts) == (300, True)
    assert "mirrors" in Path(found.problem.vocabulary["targets"].filename).parts


@pytest.mark.parametrize("scheme", ["s3", "hdfs"])
def test_a_file_system_that_tensorflow_lacks_is_refused_as_such(scheme, tmp_path, monkeypatch):
    for name in ("exists", "glob", "makedirs"):  # The refusal comes before any access.
        monkeypatch.setattr(tf.io.gfile, name, None)
    url, pair = f"{scheme}://bucket/x", corpus.files(tmp_path, 5)
    results = [
        call("decoder", output_dir=url),
        call("datagen", data_dir=url, train_inputs=pair.inputs, train_targets=pair.targets),
        call("datagen", data_dir=tmp_path / "data", train_file=f"{url}*.tsv"),
    ]
    for result in results:
        assert_refused(result, url, f"core TensorFlow has no {scheme}:// file system", "local path")
