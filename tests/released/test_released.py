"""The two promises: public names stay, and so does the meaning of stored directories."""

import json
import shutil
from pathlib import Path

import pytest

import t2t_lite
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store import checkpoint
from t2t_lite.store.model_dir import ModelDir
from tests import corpus
from tests.bin.test_datagen import stored_pairs
from tests.released import make_directories, surface
from tests.support import assert_refused, call, read_json, read_jsonl, snapshot, succeed

HERE = Path(__file__).parent
FOLDERS = sorted(path.relative_to(HERE).as_posix() for path in HERE.glob("format-*/*"))


def test_nothing_public_comes_or_goes_unnoticed():
    """A released line may gain optional arguments, and change in no other way."""
    listed, found = set((HERE / "surface.txt").read_text().splitlines()), set(surface.listing())
    assert not listed - found, "These have vanished or changed."
    assert not found - listed, "If these are to stay for ever, list them. See surface.py."


@pytest.mark.parametrize("name", FOLDERS)
def test_a_directory_holds_its_text_decodes_alike_and_trains_on(name, tmp_path):
    folder = shutil.copytree(HERE / name, tmp_path / "copy")
    kind, before = Path(name).name, snapshot(folder)
    pairs = sorted(stored_pairs(folder / "data") + stored_pairs(folder / "data", "dev"))
    assert pairs == sorted((x, make_directories.target(kind, x)) for x in corpus.sentences(300))

    decoded = read_json(folder / "decoded.json")
    found = t2t_lite.load(folder / "model").search(decoded, DecodeSettings())
    assert [best.text for best, *_ in found] == [text for text, _ in decoded.values()]
    scores = [score for _, score in decoded.values()]
    assert [best.score for best, *_ in found] == pytest.approx(scores, abs=1e-3)
    assert snapshot(folder) == before

    flags = {"train_steps": 401, "schedule": "train", "precision": "float32"}
    succeed(call("trainer", data_dir=folder / "data", output_dir=folder / "model", **flags))
    *_, earlier, later = (x for x in read_jsonl(folder / "model/metrics.jsonl") if "loss" in x)
    assert (later["step"], later["loss"]) == (401, pytest.approx(earlier["loss"], abs=0.5))


@pytest.mark.parametrize("part", ["data/datagen.json", "model/model.json", "checkpoint"])
def test_a_directory_of_a_newer_version_is_refused_and_left_alone(part, tmp_path, monkeypatch):
    folder = shutil.copytree(HERE / "format-1/translation", tmp_path / "copy")
    if part == "checkpoint":
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint, "FORMAT_VERSION", 99)
            checkpoint.write(ModelDir(folder / "model").checkpoint_path(401), {}, {})
    else:
        (folder / part).write_text(json.dumps(read_json(folder / part) | {"format_version": 99}))
    before = snapshot(folder)
    result = call("trainer", data_dir=folder / "data", output_dir=folder / "model", train_steps=500)
    assert_refused(result, "version 99", "up to 1", "Upgrade")
    assert snapshot(folder) == before
