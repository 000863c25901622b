"""SavedModels, loaded by a process that has TensorFlow alone."""

import json
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import t2t_lite
from t2t_lite.data_generators import datagen, text_problems
from t2t_lite.errors import UserError
from t2t_lite.exporters import saved_model
from t2t_lite.exporters.exporting import export
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.training import trainer
from tests import corpus, media
from tests.support import assert_refused, call, snapshot, succeed

LINES = corpus.sentences(20, seed=99)
SMALL = "hidden_size=16,num_hidden_layers=1,batch_size=256,learning_rate_constant=0.02"

CLIENT = """
import json, sys
sys.modules["t2t_lite"] = None
import tensorflow as tf

def example(ids):
    feature = {"inputs": tf.train.Feature(int64_list=tf.train.Int64List(value=ids))}
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()

examples = tf.constant([example(ids) for ids in json.load(sys.stdin)])
for folder in sys.argv[1:]:
    found = tf.saved_model.load(folder).signatures["serving_default"](input=examples)
    print(json.dumps({name: x.numpy().tolist() for name, x in found.items()}))
"""


@pytest.mark.slow
def test_t2ts_signature_gives_the_decoders_output_in_a_fresh_process(model_dir, model, tmp_path):
    before = snapshot(model_dir)
    for beams in (1, 4):
        flags = {"export_dir": tmp_path, "decode_hparams": f"beam_size={beams}"}
        out = succeed(call("exporter", output_dir=model_dir, **flags)).out
        assert "the model's own output for 14 of 14 inputs" in out
    versions = sorted(tmp_path.iterdir(), key=lambda path: int(path.name))
    [vocabulary] = versions[0].glob("assets.extra/vocab.*")
    encoder = sentencepiece.SentencePieceProcessor(str(vocabulary))
    rows = json.dumps([[*encoder.encode(line), 1] for line in LINES]).encode()
    client = [sys.executable, "-c", CLIENT, *versions]
    answers = subprocess.run(client, input=rows, capture_output=True, check=True).stdout
    for beams, answer in zip((1, 4), map(json.loads, answers.splitlines()), strict=True):
        wanted = [best for [best] in model.search(LINES, DecodeSettings(beams))]
        assert answer.keys() == {"outputs", "scores"}
        texts = [encoder.decode(ids[: ids.index(1)]) for ids in answer["outputs"]]
        assert texts == [best.text for best in wanted]
        np.testing.assert_allclose(answer["scores"], [best.score for best in wanted], atol=1e-4)
    assert snapshot(model_dir) == before


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["toy_two_vocabularies", "words", "bytes", "classes"])
def test_bytes_words_and_classes_are_taken_and_given_as_text(problem, tmp_path):
    files = corpus.files(tmp_path, 200)
    source = problem
    if problem == "classes":
        rows = [f"{line}\t{'five' in line}" for line in corpus.sentences(200)]
        table = corpus.write(tmp_path / "t.tsv", ["text\tlabel", *rows])
        flags = {"train_file": table, "inputs_column": "text", "targets_column": "label"}
        succeed(call("datagen", data_dir=tmp_path / "data", vocab_type="token", **flags))
    elif problem.startswith("toy"):
        datagen.generate(source, tmp_path / "data")
    else:
        kind = text_problems.VocabType.TOKEN if problem == "words" else "character"
        flags = {"train_inputs": files.inputs, "train_targets": files.targets, "vocab_type": kind}
        succeed(call("datagen", data_dir=tmp_path / "data", **flags))
    trainer.train(
        tmp_path / "data", tmp_path / "model", hparams=SMALL, train_steps=40, local_eval_frequency=0
    )
    settings = DecodeSettings(beam_size=2, extra_length=3)
    folder, _ = export(tmp_path / "model", tmp_path / "export", settings=settings)
    lines = [*LINES, "", " one\u00a0two\t", "fünf unknown"]
    found = tf.saved_model.load(str(folder)).signatures["text"](text=tf.constant(lines))
    model = t2t_lite.load(tmp_path / "model", engine="tensorflow")
    wanted = model.decode(lines, 2, extra_length=3, protect="off")
    assert [text.decode() for text in found["text"].numpy()] == wanted


@pytest.mark.slow
def test_an_image_classifier_is_exported_without_its_batch_norms(tmp_path):
    folder = media.stripes_folder(tmp_path / "images")
    succeed(call("datagen", data_dir=tmp_path / "data", train_folder=folder))
    trainer.train(
        tmp_path / "data",
        tmp_path / "model",
        hparams="hidden_size=16",
        train_steps=30,
        local_eval_frequency=0,
    )
    paths = corpus.write(tmp_path / "list", ["images/down/0.png", "images/across/1.png"])
    flags = {"output_dir": tmp_path / "model", "export_dir": tmp_path / "export"}
    result = succeed(call("exporter", check_inputs=paths, **flags))
    assert "for 2 of 2 inputs" in result.out
    assert "Batch norms:" in result.err
    [version] = (tmp_path / "export").iterdir()
    assert b"BatchNorm" not in (version / "saved_model.pb").read_bytes()


@pytest.mark.slow
def test_a_language_model_goes_on_from_its_prompt(tmp_path):
    datagen.generate("toy_language", tmp_path / "data")
    trainer.train(
        tmp_path / "data", tmp_path / "model", hparams=SMALL, train_steps=20, local_eval_frequency=0
    )
    _, agreement = export(tmp_path / "model", tmp_path / "x", settings=DecodeSettings(n_best=2))
    assert agreement.same == agreement.samples


def test_an_export_that_disagrees_is_not_written(model_dir, tmp_path, monkeypatch):
    def write_another(model, settings, folder):
        table = model.target_modality.softmax.table
        table.assign(table * 2)
        write(model, settings, folder)
        table.assign(table / 2)

    write = saved_model.write
    monkeypatch.setattr(saved_model, "write", write_another)
    with pytest.raises(UserError, match="nothing is written"):
        export(model_dir, tmp_path, settings=DecodeSettings(beam_size=1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"quantization": "int8"}, "--format=ctranslate2"),
        ({"decode_hparams": "mbr=4"}, "has no mbr"),
        ({"decode_hparams": "keep_markers=true"}, "has no keep_markers"),
        ({"format": "ctranslate2", "decode_hparams": "beam_size=2"}, "Drop --decode_hparams"),
    ],
)
def test_what_an_export_would_ignore_is_refused(flags, advice, model_dir, tmp_path):
    assert_refused(call("exporter", output_dir=model_dir, export_dir=tmp_path, **flags), advice)
    assert not list(tmp_path.iterdir())
