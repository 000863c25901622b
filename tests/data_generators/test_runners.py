"""One process, several, and Apache Beam all write the same shards."""

import hashlib
import sys

import pytest

from t2t_lite import machine
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.records import local_runner, split_writer, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.user_data import base
from tests import corpus
from tests.support import assert_refused, call, read_json, succeed

WORKERS = "--direct_num_workers=2 --direct_running_mode=multi_processing"


@pytest.fixture
def generate(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_PAIRS_PER_SHARD", 200)
    monkeypatch.setattr(split_writer, "_CHUNK_SAMPLES", 50)
    lines = [
        f"{n} {line}\t{corpus.translate(line)}" for n, line in enumerate(corpus.sentences(700))
    ]
    table = corpus.write(tmp_path / "pairs.tsv", [*lines, "no tab", *lines[:9]])

    def generate(name, **flags):
        flags = {"train_file": table, "vocab_type": "character", "max_length": 30, **flags}
        return call("datagen", data_dir=tmp_path / name, **flags)

    return generate


def assert_same(one, other):
    files = [
        {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".json"}
        for folder in (one, other)
    ]
    assert len(files[0]) > 6
    assert files[0] == files[1]
    assert read_json(one / "datagen.json") == read_json(other / "datagen.json")


@pytest.mark.parametrize("flags", [{}, {"drop_duplicates": True}])
def test_workers_write_what_one_process_does(flags, generate, tmp_path, monkeypatch):
    succeed(generate("alone", **flags))
    monkeypatch.setattr(local_runner, "_SECONDS_ALONE", 0)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(tfrecord, "serialize", None)  # Only other processes can do the work.
    succeed(generate("shared", **flags))
    assert_same(tmp_path / "alone", tmp_path / "shared")


FLAGS = {"vocab_type": "token", "max_length": 5, "drop_duplicates": True, "inputs_prefix": "say "}


@pytest.mark.parametrize(
    ("flags", "fingerprint", "shards"),
    [({}, "95a1c466034f5583", "79fbe7de1e06ec6a"), (FLAGS, "25df7e825ea81cdd", "694481f89bc0e084")],
)
def test_shards_and_fingerprints_are_those_of_the_first_release(
    flags, fingerprint, shards, tmp_path
):
    """The hashes were recorded from that release. A run resumes only on the same fingerprint."""
    datagen.generate(corpus.ToyClasses(), tmp_path, **flags)
    content = b"".join(path.read_bytes() for path in sorted(tmp_path.glob("*-of-*")))
    assert hashlib.sha256(content).hexdigest().startswith(shards)
    assert read_json(tmp_path / "datagen.json")["fingerprint"].startswith(fingerprint)


@pytest.mark.slow
def test_beam_writes_what_one_process_does(generate, tmp_path):
    succeed(generate("alone", drop_duplicates=True))
    options = f"{WORKERS} --temp_location={(tmp_path / 'staged').as_posix()}"
    succeed(generate("beam", drop_duplicates=True, beam_pipeline_options=options))
    assert_same(tmp_path / "alone", tmp_path / "beam")
    assert list((tmp_path / "staged").iterdir()) == []


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ("--direct_num_wokers=2", "direct_num_wokers"),
        ("runner=FlinkRunner", "--temp_location"),
        ("--temp_location=gs://bucket/staged", "apache-beam[gcp]"),
        ("--temp_location=s3://bucket/staged", "apache-beam[aws]"),
        ("--temp_location=nowhere://bucket", "no file system"),
    ],
)
def test_bad_options_of_beam_are_refused(options, word, generate, tmp_path, monkeypatch):
    for module in ("google.cloud.storage", "boto3"):
        monkeypatch.setitem(sys.modules, module, None)  # As if they were not installed.
    assert_refused(generate("data", beam_pipeline_options=options), word)
    assert not (tmp_path / "data").exists()


def test_each_shard_is_a_shuffled_sample_of_the_whole_corpus(generate, tmp_path):
    succeed(generate("data"))
    data = StoredData(tmp_path / "data")
    encoder = data.problem_hparams().vocabulary["inputs"]
    for shard in data.shards("train"):
        texts = (
            encoder.decode(tfrecord.parse(x)["inputs"].tolist()) for _, x in tfrecord.scan(shard)
        )
        first_places = [int(text.split()[0]) for text in texts][:40]
        assert {place // 175 for place in first_places} == {0, 1, 2, 3}
