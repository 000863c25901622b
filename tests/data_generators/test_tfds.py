"""The `tfds` problem and the TFDS export, on real TFDS directories that the tests build."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from t2t_lite.data_generators import datagen, tfds_export
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.examples import Examples
from tests import corpus, media
from tests.support import assert_refused, call, read_json, succeed

F = tfds.features


@pytest.fixture(autouse=True, scope="module")
def _no_probes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_GCE_CHECK", "true")
        yield


def row(number, is_labelled=True):
    line = corpus.sentences(1, number)[0]
    return number, {
        "pair": {"en": line, "de": corpus.translate(line)},
        "image": media.stripes(number % 2, number)[:, :, None],
        "speech": np.rint(media.tone(300 + number) * 32768).astype(np.int64),
        "label": ["zebra", "ant"][number % 2] if is_labelled else -1,
        "score": number / 4,
        "words": line.split(),
    }


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    features = {
        "pair": F.Translation(["en", "de"]),
        "image": F.Image(shape=(None, None, 1)),
        "speech": F.Audio(sample_rate=8000),
        "label": F.ClassLabel(names=["zebra", "ant"]),
        "score": np.float32,
        "words": F.Sequence(F.Text()),
    }
    splits = {
        "train": [row(n, n != 3) for n in range(10)],
        "validation": [row(n) for n in (10, 11)],
        "test": [row(12, False)],
    }
    root, offline = (
        tmp_path_factory.mktemp("tfds"),
        tfds.download.DownloadConfig(try_download_gcs=False),
    )
    tfds.dataset_builders.store_as_tfds_dataset(
        "toys", "1.0.0", F.FeaturesDict(features), splits, data_dir=root, download_config=offline
    )
    return root


def stored(data_dir, split="train"):
    data = StoredData(data_dir)
    examples = Examples(data, split, data.problem_hparams(), HParams())
    return examples.problem, examples.read(range(len(examples)))


def contents(data_dir, split="train"):
    return sorted(
        tuple(x.tobytes() for x in example.values()) for example in stored(data_dir, split)[1]
    )


def test_text_is_read_by_name_with_nested_features(prepared, tmp_path):
    columns = {"inputs_column": "pair/en", "targets_column": "pair/de"}
    succeed(call("datagen", data_dir=tmp_path, tfds="toys", tmp_dir=prepared, **columns))
    problem, examples = stored(tmp_path)
    pairs = [[problem.vocabulary[f].decode(e[f]) for f in e] for e in examples]
    assert sorted(pairs) == sorted([row(n)[1]["pair"][x] for x in ("en", "de")] for n in range(10))


def test_classes_keep_their_order_and_unlabelled_rows_are_counted(prepared, tmp_path):
    columns = {"inputs_column": "image", "targets_column": "label"}
    result = succeed(call("datagen", data_dir=tmp_path, tfds=prepared / "toys", **columns))
    assert "test has no labelled example" in result.err
    splits = read_json(tmp_path / "datagen.json")["splits"]
    assert (list(splits), splits["train"]["dropped"]) == (["train", "dev"], {"no_label": 1})
    problem, examples = stored(tmp_path, "eval")
    assert problem.vocabulary["targets"].decode_list([0, 1]) == ["zebra", "ant"]
    for example in examples:
        np.testing.assert_array_equal(
            example["inputs"][0], row(10 + int(example["targets"][0]))[1]["image"]
        )


def test_recordings_and_numbers_are_read(prepared, tmp_path):
    columns = {"inputs_column": "speech", "targets_column": "score"}
    succeed(call("datagen", data_dir=tmp_path, tfds=prepared / "toys/1.0.0", **columns))
    problem, (example,) = stored(tmp_path, "test")
    np.testing.assert_allclose(example["inputs"].ravel(), media.tone(312), atol=1e-4)
    assert problem.vocabulary["targets"].decode(example["targets"]) == "3"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, "--inputs_column"),
        ({"inputs_column": "imag", "targets_column": "label"}, "Did you mean image"),
        ({"inputs_column": "words", "targets_column": "label"}, "words is not text"),
        ({"targets_column": "image"}, "image is not text"),
        ({"tfds": "mnisst"}, "Did you mean mnist"),
        ({"tfds": "someone:theirs"}, "community"),
        ({"tfds": "./nowhere"}, "dataset_info.json"),
        ({"train_file": "x"}, "--train_file has no meaning"),
    ],
)
def test_mistakes_are_named(prepared, tmp_path, flags, words):
    flags = {"tfds": "toys", "tmp_dir": prepared} | flags
    assert_refused(call("datagen", data_dir=tmp_path / "data", **flags), words)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("make", [media.stripes_folder, media.tones_folder])
def test_a_folder_goes_out_and_comes_back_the_same(make, tmp_path):
    folders = {"train_folder": make(tmp_path / "files"), "tfds_output_dir": tmp_path / "out"}
    assert succeed(call("datagen", data_dir=tmp_path / "first", **folders)).out == ""
    succeed(call("datagen", data_dir=tmp_path / "second", tfds=tmp_path / "out"))
    for split in ("train", "eval"):
        assert contents(tmp_path / "first", split) == contents(tmp_path / "second", split)


def test_tfds_loads_our_text_and_never_a_stale_version(tmp_path):
    for count in (30, 30, 50):
        datagen.generate(corpus.TextFiles(*[corpus.files(tmp_path, count)] * 2), tmp_path / "data")
        tfds_export.export(tmp_path / "data", tmp_path / "out")
        options = {"data_dir": tmp_path / "out", "download": False, "try_gcs": False}
        loaded = tfds.load("text_files", split="train", as_supervised=True, **options)
        pairs = sorted((a.decode(), b.decode()) for a, b in loaded.as_numpy_iterator())
        assert pairs == sorted((x, corpus.translate(x)) for x in corpus.sentences(count))
    assert sorted(path.name for path in (tmp_path / "out").glob("*/*")) == ["1.0.0", "2.0.0"]
