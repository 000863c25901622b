"""From an imported model to a tuned one, through the binaries."""

import numpy as np
import pytest
import safetensors.numpy

import t2t_lite
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.importers.importing import import_model
from t2t_lite.importers.opening import open_model
from tests import corpus
from tests.support import (
    NO_DROPOUT,
    ROOT,
    assert_refused,
    call,
    last_checkpoint,
    read_jsonl,
    succeed,
)
from tests.training.shallow import SHALLOW

HUB = ROOT / "tests/recorded/hub"
ROWS = ["the dog\tder hund", "a cat\teine katze"]


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    import_model(HUB / "t5", folder)
    return folder


def prepare(tmp_path, origin, rows=ROWS, **flags):
    table = corpus.write(tmp_path / "pairs.tsv", rows)
    files = {"train_file": table, "eval_file": table}
    return succeed(call("datagen", data_dir=tmp_path / "data", vocab_from=origin, **files, **flags))


def tune(tmp_path, origin, steps, hparams="", **flags):
    folders = {"data_dir": tmp_path / "data", "output_dir": tmp_path / "tuned"}
    flags |= {"train_steps": steps, "hparams": hparams, "precision": "float32"}
    return call("trainer", warm_start_from=origin, **folders, **flags)


def weights(model_dir):
    return {name: read() for name, read in open_model(model_dir).weights.items()}


@pytest.mark.slow
def test_a_tuned_model_remembers_its_prefix(t5, tmp_path):
    prepare(tmp_path, t5, inputs_prefix="sing ")
    succeed(tune(tmp_path, t5, 300, f"learning_rate_constant=0.05,{NO_DROPOUT}"))
    model, bare = (t2t_lite.load(tmp_path / "tuned", inputs_prefix=p) for p in (None, ""))
    assert model.decode(["a cat", "the dog"]) == ["eine katze", "der hund"]
    scores = [m.score([text], ["ja"]) for m, text in [(model, "a"), (bare, "sing a"), (bare, "a")]]
    assert scores[0] == scores[1] != scores[2]


def test_frozen_weights_stay_as_they_were(t5, tmp_path):
    prepare(tmp_path, t5)
    succeed(tune(tmp_path, t5, 3, "freeze=^encoder|embedding", schedule="train"))
    before, after = weights(t5), weights(tmp_path / "tuned")
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == {name for name in before if name.startswith("decoder/")}


@pytest.mark.slow
def test_adapters_are_saved_alone_resume_and_merge(t5, tmp_path):
    prepare(tmp_path, t5)
    for steps in (5, 20):
        succeed(tune(tmp_path, t5, steps, "lora_rank=2,learning_rate_constant=0.05"))
    tuned = tmp_path / "tuned"
    assert all("/lora_" in name for name in last_checkpoint(tuned))
    frozen = safetensors.numpy.load_file(tuned / "frozen.safetensors")
    np.testing.assert_equal({n.removeprefix("model/"): w for n, w in frozen.items()}, weights(t5))

    # The trainer scored the adapters apart from the kernels.
    last = tuned / "checkpoints/step-00000020.safetensors"
    succeed(call("import", source=tuned, checkpoint_path=last, output_dir=tmp_path / "merged"))
    assert weights(tmp_path / "merged").keys() == weights(t5).keys()
    merged = call("eval", output_dir=tmp_path / "merged", data_dir=tmp_path / "data")
    losses = [r["eval_loss"] for r in read_jsonl(tuned / "metrics.jsonl") if "eval_loss" in r]
    assert float(succeed(merged).out.split()[2]) == pytest.approx(losses[-1], abs=1e-3)
    assert losses[-1] < losses[0]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["t5", "marian", "nllb"])
def test_added_pieces_encode_the_text_and_old_pieces_keep_their_embeddings(family, tmp_path):
    origin, rows = tmp_path / "origin", ["the dog\tder жж hund"]
    languages = {"source_language": "eng_Latn", "target_language": "deu_Latn"}
    import_model(HUB / family, origin, **(languages if family == "nllb" else {}))
    assert "cannot encode 11.1 % of the text, such as 'ж'" in prepare(tmp_path, origin, rows).err
    assert "it cannot encode 0 %" in prepare(tmp_path, origin, rows, add_pieces=5).err
    encoder = StoredData(tmp_path / "data").problem_hparams().vocabulary["targets"]
    assert encoder.decode(encoder.encode("der жж hund")) == "der жж hund"
    succeed(tune(tmp_path, origin, 1, "learning_rate_constant=1e-9", schedule="train"))
    old, new = (weights(f)["shared/embedding/table"] for f in (origin, tmp_path / "tuned"))
    np.testing.assert_allclose(new[:-1], old, atol=1e-6)


def test_words_keep_their_embeddings_under_new_ids(tmp_path):
    for name, rows in {"first": ["a a b\tb a"], "data": ["c c c b\tb a"]}.items():
        table = corpus.TableFile(corpus.write(tmp_path / f"{name}.tsv", rows))
        datagen.generate(corpus.TextFiles(table), tmp_path / name, vocab_type="token")
    origin = tmp_path / "origin"
    succeed(
        call("trainer", data_dir=tmp_path / "first", output_dir=origin, train_steps=1, **SHALLOW)
    )
    succeed(tune(tmp_path, origin, 1, "learning_rate_constant=1e-9"))
    old, new = (weights(f)["shared/embedding/table"] for f in (origin, tmp_path / "tuned"))
    np.testing.assert_allclose(new[[5, 4]], old[[3, 4]], atol=1e-6)  # `a` and `b`.


@pytest.mark.parametrize(
    ("hparams", "flags", "words"),
    [
        ("freeze=encodr", {}, ["matches nothing", "encoder/layer_"]),
        ("freeze=.", {}, ["nothing to train"]),
        ("freeze=(", {}, ["regular expression"]),
        ("num_heads=1", {}, ["num_heads=2"]),
        ("", {"hparams_set": "transformer_base"}, ["hidden_size=8"]),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(t5, tmp_path, hparams, flags, words):
    prepare(tmp_path, t5)
    assert_refused(tune(tmp_path, t5, 1, hparams, **flags), *words)
    assert not (tmp_path / "tuned").exists()


def test_other_data_and_training_in_place_are_refused(t5, data_dir, tmp_path):
    flags = {"data_dir": data_dir, "train_steps": 1}
    assert_refused(call("trainer", output_dir=t5, **flags), "--vocab_from", "--warm_start_from")
    assert_refused(
        call("trainer", output_dir=tmp_path, warm_start_from=t5, **flags), "--vocab_from"
    )
