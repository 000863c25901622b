"""No empty outputs, on every engine, from a model whose most likely output is empty."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import t2t_lite
from t2t_lite.exporters.exporting import export
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store import checkpoint
from tests.support import ROOT, read_json

LINES = ["one", "two three"]


def rigged(folder, *tokens):
    """A directory of the first release that prefers these tokens, in order, at every step."""
    shutil.copytree(ROOT / "tests/released/format-1/translation/model", folder)
    vocabulary = t2t_lite.load(folder).predictor.problem.vocabulary["targets"]
    names = vocabulary.decode_list(range(vocabulary.vocab_size))
    [path] = folder.glob("checkpoints/*")
    weights = {name: np.array(read()) for name, read in checkpoint.read(path, "model").items()}
    [table] = (x for name, x in weights.items() if name.endswith("/table") and len(x) == len(names))
    weights["decoder/final/norm/scale"][:] = 0
    weights["decoder/final/norm/bias"][:] = np.eye(table.shape[1])[0]
    table[:, 0] = 0
    for rank, token in enumerate(tokens):
        table[names.index(token), 0] = 12 - 2 * rank
    checkpoint.write(path, {"model": weights}, checkpoint.read_state(path))
    return folder


@pytest.fixture(scope="module")
def folders(built_once):
    def build(folder):
        model_dir = rigged(folder / "tensorflow", "<EOS>", "▁", "▁eins")
        export(model_dir, folder / "ctranslate2", "ctranslate2")

    return built_once("rigged", build)


@pytest.fixture(scope="module", params=["tensorflow", "ctranslate2"])
def rigged_model(request, folders):
    return t2t_lite.load(folders / request.param)


@pytest.mark.parametrize("settings", [{"beam_size": 1}, {"n_best": 4}])
def test_no_search_gives_a_blank_output(rigged_model, settings):
    results = rigged_model.search(LINES, extra_length=3, **settings)
    assert [len(outputs) > 1 for outputs in results] == ["n_best" in settings] * 2
    assert all(output.text.strip() for outputs in results for output in outputs)


def test_the_best_output_is_the_best_of_the_others_and_keeps_its_score(rigged_model):
    [[best]] = rigged_model.search(["one"], n_best=1, alpha=0, extra_length=3)
    assert best.text == "eins"
    assert best.score == pytest.approx(rigged_model.score(["one"], ["eins"])[0], abs=1e-3)


def test_no_sample_is_blank_but_an_output_may_end_with_its_prefix(folders):
    model = t2t_lite.load(folders / "tensorflow")
    [samples] = model.search(["one"], temperature=1, n_best=50, extra_length=3)
    assert all(sample.text.strip() for sample in samples)
    assert model.decode(LINES, 1, prefixes=["zwei", "drei"]) == ["zwei", "drei"]


def test_a_saved_model_gives_no_blank_output(folders, tmp_path):
    folder, _ = export(folders / "tensorflow", tmp_path, settings=DecodeSettings(extra_length=3))
    search = tf.saved_model.load(str(folder)).signatures["arrays"]
    ids = search(inputs=tf.constant([[5, 1]]))["outputs"].numpy()[0]
    assert t2t_lite.load(folders / "tensorflow").predictor.codec.decode(ids) == "eins"


@pytest.mark.parametrize(
    ("change", "warnings"),
    [({"data_fingerprint": ""}, 1), ({"corpus": {"empty_targets": True}}, 0)],
    ids=["imported", "trained on empty targets"],
)
def test_other_models_keep_their_empty_outputs(folders, change, warnings, tmp_path, caplog):
    path = shutil.copytree(folders / "ctranslate2", tmp_path / "copy") / "model.json"
    content = read_json(path)
    content["corpus"] = change.pop("corpus", {})
    path.write_text(json.dumps(content | change))
    assert t2t_lite.load(path.parent).decode(LINES) == ["", ""]
    assert caplog.text.count("lines 1, 2: the output is empty") == warnings
