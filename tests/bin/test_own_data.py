"""Folders, tables of files, labels, numbers, plain text and corpora, through the binaries."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import t2t_lite
from t2t_lite import registry
from t2t_lite.data_generators.media_problems import ImageEncoder, MediaProblem, RealEncoder
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.span_corruption import SpanCorruptionProblem
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.examples import Examples
from tests import corpus, media
from tests.support import assert_refused, call, last_checkpoint, read_json, read_jsonl, succeed

pytestmark = pytest.mark.usefixtures("without_grappler")

HERE = Path()  # Each test works in a folder of its own.
QUICK = "hidden_size=32,num_hidden_layers=1,batch_size=256,learning_rate_constant=0.02"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate(**flags):
    return call("datagen", data_dir="data", **flags)


def train(steps, hparams=QUICK, output_dir="model", **flags):
    """Returns the last evaluation."""
    flags |= {"train_steps": steps, "hparams": hparams}
    succeed(call("trainer", data_dir="data", output_dir=output_dir, **flags))
    return read_jsonl(HERE / output_dir / "metrics.jsonl")[-1]


def train_without_eval(*arguments, **flags):
    """Saves compiling the evaluation, for a test that only decodes."""
    train(*arguments, schedule="train", **flags)


def decode(*lines, **flags):
    stdin = "".join(f"{line}\n" for line in lines).encode()
    return succeed(call("decoder", output_dir="model", stdin=stdin, **flags)).out.splitlines()


def table(name, rows):
    return corpus.write(HERE / name, ["\t".join(map(str, row)) for row in rows])


def texts(split):
    data = StoredData("data")
    examples = Examples(data, split, data.problem_hparams(), HParams())
    encoders = examples.problem.vocabulary
    return [
        [encoders[f].decode(e[f][:-1]) for f in sorted(e)]
        for e in examples.read(range(len(examples)))
    ]


def test_an_untidy_folder_of_images_trains_and_every_file_is_accounted_for():
    folder = media.stripes_folder(HERE / "files")
    media.write(folder / "down/2024/LARGE.JPG", media.image(media.stripes(True, 0, 30), "JPEG"))
    for name in (
        ".DS_Store",
        "down/._1.png",
        "down/Thumbs.db",
        "__MACOSX/down/1.png",
        ".git/a.png",
    ):
        media.write(folder / name, b"no data")
    for name in ("down/cut.png", "down/notes.txt", "README.md"):
        media.write(folder / name, b"no image")
    result = succeed(generate(train_folder=folder))
    assert "grey images, brought to 12 by 12" in result.err and "cut.png: broken file" in result.err
    splits = read_json(HERE / "data/datagen.json")["splits"].values()
    assert [sum(split[count] for split in splits) for count in ("read", "kept")] == [44, 41]
    listed = [
        row.split("\t")
        for row in (HERE / "data/dropped.class_folders.tsv").read_text().splitlines()
    ]
    assert {Path(row[3]).name: row[2] for row in listed[1:]} == {
        "cut.png": "broken_file",
        "notes.txt": "other_kind_of_file",
        "README.md": "in_no_class",
    }

    assert train(40, "hidden_size=16")["eval_accuracy"] == 1
    assert read_json(HERE / "model/model.json")["model"] == "resnet"
    media.stripes_folder(HERE / "new", 1, seed=99)
    corpus.write(HERE / "new/list", ["down/0.png", "gone.png", "", "across\\0.png"])
    result = succeed(call("decoder", output_dir="model", decode_from_file="new/list"))
    assert result.out.splitlines() == ["down", "", "", "across"]
    assert "line 2: its output is left empty. Cannot read gone.png" in result.err
    assert t2t_lite.load("model").decode([HERE / "new/down/0.png"]) == ["down"]
    assert_refused(
        call("decoder", output_dir="model", score_file=table("s", [["no", "down"]])), "Line 1"
    )

    media.write(HERE / "new/plain/0.png", media.image(np.zeros([9, 9], np.uint8)))
    assert (
        "labels of 3"
        in succeed(call("datagen", data_dir="more", train_folder="new", vocab_from="model")).err
    )
    succeed(
        call("trainer", data_dir="more", output_dir="tuned", warm_start_from="model", train_steps=1)
    )


def test_a_model_of_text_gives_no_vocabulary_to_images(model_dir):
    folder = media.stripes_folder(HERE / "files", 1)
    assert_refused(generate(train_folder=folder, vocab_from=model_dir), "image", "--vocab_from")


@pytest.mark.slow
def test_a_model_of_text_becomes_a_classifier_with_a_new_head(model_dir):
    table("t.tsv", [(x, "five" in x) for x in corpus.sentences(200)])
    succeed(generate(train_file="t.tsv", vocab_from=model_dir, targets_type="label"))
    train_without_eval(60, "lora_rank=2", warm_start_from=model_dir)
    assert decode("one five two", "four four") == ["True", "False"]


@pytest.mark.parametrize(
    ("header", "values", "words"),
    [
        ("question\tanswer", ["12.5", "3"], "read as text"),
        ("text\tscore", ["7", "900"], "numbers, 1 to an example"),
        ("text\tscore", ["7", "900", "n/a"], "(not_a_number "),
        ("text\tlabel", ["good", "Good.", "bad"], "'Good.' and 'good' are two classes"),
        ("source\ttarget", ["yes", "no"], "labels of 2"),
    ],
)
def test_a_columns_name_helps_to_infer_its_type(header, values, words):
    table("t.tsv", [[header], *(("a b", value) for value in values * 30)])
    assert words in succeed(generate(train_file="t.tsv")).err


def test_plain_texts_mix_and_each_is_scored_under_its_own_name():
    for name, line in {"a": "one two three", "b": "four"}.items():
        corpus.write(HERE / name, [line] * 40)
    succeed(generate(train_targets="a,b"))
    scores = train(2, precision="float32")
    succeed(call("datagen", data_dir="other", train_targets="b,a", vocab_from="model"))
    found = succeed(call("eval", output_dir="model", data_dir="other", task="a")).out
    printed = dict(line.split(" = ") for line in found.splitlines())
    assert float(printed["eval_loss/a"]) == pytest.approx(scores["eval_loss/a"], abs=1e-3)
    assert "/b" not in found and "excluded" not in found


@pytest.mark.slow
def test_a_run_with_batch_norm_and_augmentation_resumes_bit_for_bit():
    succeed(generate(train_folder=media.stripes_folder(HERE / "files", 6)))
    hparams = "hidden_size=16,learning_rate_schedule=constant,dropout=0.1"
    for steps, name in [(6, "whole"), (2, "broken"), (6, "broken")]:
        train_without_eval(steps, hparams, name)
    np.testing.assert_equal(last_checkpoint(HERE / "whole"), last_checkpoint(HERE / "broken"))


def test_an_edited_image_is_never_served_from_old_shards():
    folder = media.stripes_folder(HERE / "files", 2)
    succeed(generate(train_folder=folder))
    assert "up to date" in succeed(generate(train_folder=folder)).err
    media.write(folder / "down/0.png", media.image(media.stripes(True, 7)))
    assert "up to date" not in succeed(generate(train_folder=folder)).err


def test_a_class_is_the_same_however_its_accents_are_stored_and_a_new_one_is_counted():
    for split, form in {"train": "NFD", "dev": "NFC"}.items():
        for name in (unicodedata.normalize(form, "café"), split):
            media.write(HERE / split / name / "a.png", media.image(media.stripes(True, 0)))
    succeed(generate(train_folder="train", eval_folder="dev"))
    dev = read_json(HERE / "data/datagen.json")["splits"]["dev"]
    assert (dev["kept"], dev["dropped"]) == (1, {"unknown_label": 1})


def test_a_folder_of_recordings_trains():
    folder = media.tones_folder(HERE / "files")
    media.write(folder / "low/STEREO.WAV", media.wav(350, 44100, subtype="PCM_24", channels=2))
    assert "8,000 Hz" in succeed(generate(train_folder=folder)).err
    train(30)
    tones = [media.write(HERE / f"{n}.wav", media.wav(n, 22050, 0.5)) for n in (2600, 410)]
    assert decode(*tones) == ["high", "low"]


@pytest.mark.slow
def test_a_table_of_images_gives_captions():
    media.stripes_folder(HERE / "set/images")
    rows = [
        (f"images/{way}/{n}.png", f"stripes run {way}")
        for n in range(20)
        for way in ("across", "down")
    ]
    result = succeed(
        generate(train_file=table("set/t.tsv", [("Image", "Caption"), *rows, ("no.png", "x")]))
    )
    assert "no.png: missing file" in result.err
    assert train(40, QUICK.replace("256", "64"))["eval_chrf"] == 100
    assert decode("set/images/down/3.png") == ["stripes run down"]


@pytest.mark.slow
def test_a_table_of_recordings_gives_transcripts():
    media.tones_folder(HERE / "files")
    rows = [
        (f"files/{pitch}/{n}.wav", f"a {pitch} tone")
        for n in range(12)
        for pitch in ("high", "low")
    ]
    succeed(generate(train_file=table("t.tsv", [("path", "sentence"), *rows])))
    train_without_eval(50)
    assert decode("files/low/3.wav", "files/high/0.wav") == ["a low tone", "a high tone"]


@registry.register_problem
class ToyFilms(MediaProblem):
    """For each frame: whether its stripes run down, and the opposite."""

    def fixed_encoders(self):
        return {
            "inputs": ImageEncoder(12, 12, 1, is_sequence=True),
            "targets": RealEncoder(2, True),
        }

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for seed in range(40):
            ways = np.random.randint(2, size=seed % 3 + 1)
            yield {
                "inputs": [media.stripes(way, seed) for way in ways],
                "targets": [[w, 1 - w] for w in ways],
            }


@pytest.mark.slow
def test_a_sequence_of_images_gives_numbers_for_each_frame():
    hparams = f"{QUICK},input_modalities=inputs:image:small_image_modality"
    assert train(200, hparams, problem="toy_films", generate_data=True)["eval_rmse"] < 0.2
    first, *rest = (Image.fromarray(media.stripes(way, 99)) for way in (0, 1))
    film = media.write(
        HERE / "film.tif", media.image(first, "TIFF", save_all=True, append_images=rest)
    )
    np.testing.assert_allclose(np.float32(decode(film)[0].split()), [0, 1, 1, 0], atol=0.3)


@pytest.mark.slow
def test_the_reverse_of_a_folder_draws_a_class():
    for name, value in {"black": 0, "white": 255}.items():
        media.write(HERE / f"files/{name}/a.png", media.image(np.full([2, 2], value, np.uint8)))
    succeed(generate(train_folder="files"))
    train(60, problem="class_folders_rev")
    reader = StoredData("data").problem_hparams().vocabulary["inputs"]
    assert [reader.encode(line).ravel().tolist() for line in decode("black", "white")] == [
        [0] * 4,
        [255] * 4,
    ]


def test_a_label_column_gives_classes_unless_it_is_called_text():
    rows = [("sentence", "label"), *((x, int("five" in x)) for x in corpus.sentences(300))]
    assert (
        "labels of 2"
        not in succeed(generate(train_file=table("t.tsv", rows), targets_type="text")).err
    )
    assert "labels of 2 classes" in succeed(generate(train_file="t.tsv")).err
    train_without_eval(60)
    assert decode("one five two", "four four") == ["1", "0"]


def test_a_column_of_fractions_gives_numbers_in_its_own_units():
    rows = [
        {"text": x, "score": 1000 + x.count("five") / len(x.split())} for x in corpus.sentences(400)
    ]
    corpus.write(HERE / "t.jsonl", map(json.dumps, [*rows, {"text": "one", "score": "n/a"}]))
    assert "not_a_number 1" in succeed(generate(train_file="t.jsonl")).err
    scores = train(150)
    assert scores["eval_rmse"] < 0.1 and scores["eval_pearson"] > 0.9
    np.testing.assert_allclose(
        list(map(float, decode("five five", "two one"))), [1001, 1000], atol=0.2
    )


def test_targets_alone_give_a_language_model_which_may_be_packed():
    corpus.write(HERE / "text", ["one two three four", "", "five five"] * 40)
    assert "empty 40" in succeed(generate(train_targets="text")).err
    assert train(60, f"{QUICK},pack_dataset=true")["eval_perplexity"] < 1.5
    assert decode("one two") == ["three four"]


@pytest.mark.slow
def test_span_corruption_pretrains_a_model_that_can_be_fine_tuned():
    corpus.write(HERE / "text", ["one two three four five", "eins zwei drei vier fünf"] * 60)
    succeed(generate(train_targets="text", problem="span_corruption"))
    assert all(
        "<extra_id_0>" in inputs and targets.startswith("<extra_id_0>")
        for inputs, targets in texts("train")
    )
    train_without_eval(400)
    assert decode("one<extra_id_0> three four five") == ["<extra_id_0> two"]
    files = corpus.files(HERE, 40)
    succeed(generate(train_inputs=files.inputs, train_targets=files.targets, vocab_from="model"))
    train_without_eval(1, "", "tuned", warm_start_from="model", problem="text_files")


@pytest.mark.slow
def test_one_corpus_in_both_directions_gives_a_model_for_each_tag():
    pairs = [(x, corpus.translate(x)) for x in dict.fromkeys(corpus.sentences(700))]
    table("t.tsv", pairs)
    mixing = {
        "corpus_tags": "<de>,<en>",
        "corpus_directions": "forward,reverse",
        "corpus_weights": "2,1",
    }
    succeed(generate(train_file="t.tsv,t.tsv", **mixing))
    trained, held_out = (
        {frozenset([a[5:], b]) for a, b in texts(split)} for split in ("train", "eval")
    )
    assert not trained & held_out and len(trained | held_out) == len(pairs)
    scores = train(400)
    assert min(scores["eval_accuracy/<de>"], scores["eval_accuracy/<en>"]) > 0.8
    assert decode("two one") == ["zwei eins"]
    assert decode("vier drei", task="<en>") == ["four three"]
    assert_refused(call("decoder", output_dir="model", task="en"), "<de>, <en>")


class ToySpans(corpus.Small, SpanCorruptionProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"targets": f"{x} {x}"} for x in self.lines(dataset_split))


@registry.register_problem
class ToyMixture(MixtureProblem):
    approx_vocab_size, temperature = 200, 2.0
    tasks = (
        Task("toy_classes", prefix="has five: "),
        Task("toy_two_vocabularies_rev", prefix="to English: ", name="english"),
        Task(ToySpans()),
    )


def test_a_mixture_of_problems_has_prefixes_and_metrics_for_each_task():
    scores = train(2, problem="toy_mixture", generate_data=True)
    assert {"eval_exact_match/toy_classes", "eval_bleu/english", "eval_loss/toy_spans"} <= {*scores}
    found = texts("train")
    assert ["has five: five", "with five"] in found and ["to English: zwei", "two"] in found
    assert len(found) == 900


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"train_folder": "nowhere"}, "does not exist"),
        ({"train_folder": "sets"}, "holds the splits"),
        ({"train_folder": "sets/train/down"}, "no folders of images"),
        ({"train_folder": "one"}, "one class"),
        ({"train_folder": "sets/train", "sample_rate": 8000}, "without audio"),
        ({"train_folder": "sets/train", "vocab_type": "token"}, "vocab_type"),
        ({"train_folder": "sets/train", "eval_file": "t.tsv"}, "--eval_file has no meaning"),
        ({"train_folder": "sets/train", "problem": "text_files"}, "class_folders, not text_files"),
        ({"train_file": "t.tsv", "targets_type": "number"}, "no finite number"),
        ({"train_file": "t.tsv", "inputs_type": "image"}, "Cannot read"),
        ({"train_file": "t.tsv", "problem": "span_corruption"}, "--train_targets alone"),
        ({"train_file": "t.tsv,t.tsv", "corpus_weights": "1"}, "1 items for 2 corpora"),
        ({"train_file": "t.tsv,t.tsv", "corpus_weights": "1,0"}, "not above 0"),
        ({"train_file": "t.tsv,t.tsv", "corpus_weights": "1,"}, "all or none"),
        ({"train_file": "t.tsv,t.tsv", "corpus_directions": "forward,back"}, "reverse"),
        ({"train_inputs": "t.tsv,t.tsv", "train_targets": "t.tsv"}, "2 files for 1"),
        ({"train_inputs": "t.tsv", "train_targets": "t.tsv,t.tsv"}, "a file each"),
        ({"train_file": "three.tsv"}, "--inputs_column"),
        ({"train_file": "files.tsv,files.tsv"}, "is not text"),
        ({"train_targets": "t.tsv,t.tsv", "problem": "span_corruption"}, "one file"),
        ({"train_targets": "t.tsv", "eval_file": "t.tsv"}, "Some splits have inputs"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(flags, words):
    media.stripes_folder(HERE / "sets/train", 1)
    media.write(HERE / "one/down/a.png", media.image(media.stripes(True, 0)))
    table("t.tsv", [("a", "b"), ("c", "d")])
    table("three.tsv", [("text", "label", "source"), ("a", "b", "web")])
    table("files.tsv", [("one/down/a.png", "stripes")])
    assert_refused(generate(**flags), words)
    assert not (HERE / "data").exists()
