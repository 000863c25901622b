"""Fuzzing: every parser reads its input or raises `UserError`, and valid data round-trips."""

import contextlib
import csv
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t_lite import registry
from t2t_lite.data_generators import text_encoder
from t2t_lite.data_generators.records import record_index, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.errors import UserError
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference.codec import Codec
from t2t_lite.store import checkpoint
from t2t_lite.store.model_dir import ModelDir
from tests.support import read_json

MARKS = [*"\"'\t\r\n,;|{}[]:\\_ a1\0é", "inputs", "targets", "<tmx", "sep=", "PAR1\x15", "\ufeff"]
STARTS = [b"\x1f\x8b\x08", b"\xff\xfe", b"\xfe\xff", b"PK\x03\x04", b"\xfd7zXZ\x00", b"\xc3"]
CONTENTS = st.lists(
    st.sampled_from([mark.encode() for mark in MARKS] * 3 + STARTS) | st.binary(max_size=3)
).map(b"".join)
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 3, 0.5, 10**30, float("nan"), "", "x", "../x", "custom"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("inputs"), inner),
    max_leaves=3,
)
READERS = {
    "lines": lambda path: list(read_lines(path)),
    "table": lambda path: list(TableFile(path)),
    "columns": lambda path: list(TableFile(path, "2", "1")),
    "subwords": lambda path: text_encoder.SubwordTextEncoder(path).encode("a é"),
    "tokens": text_encoder.TokenTextEncoder,
    "labels": lambda path: text_encoder.ClassLabelEncoder(class_labels_fname=path),
    "sentencepiece": SentencePieceEncoder,
    "shard": lambda path: record_index.load_or_build([path], None),
    "checkpoint": checkpoint.verify,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed") / "file"


@pytest.mark.parametrize("reader", READERS)
@given(content=CONTENTS)
def test_any_bytes(reader, path, content):
    path.write_bytes(content)
    try:
        READERS[reader](path)
    except UserError as error:
        assert len(str(error)) < 600


@given(content=st.binary(max_size=30), place=st.integers(0, 40))
def test_any_record_in_a_valid_frame(path, content, place):
    valid = tfrecord.serialize({"inputs": [3, 1], "targets": ["a"], tfrecord.TASK: [0]})
    path.write_bytes(tfrecord.frame(valid[:place] + content + valid[place + len(content) :]))
    try:
        assert len(record_index.load_or_build([path], None).offsets) == 1
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@given(st.lists(st.tuples(*[st.text('ab "\t\n,;').map("<{}>".format)] * 2), min_size=1))
def test_what_python_writes_as_csv_comes_back(separator, path, pairs):
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("inputs", "targets"), *pairs])
    assert [row[1:3] for row in TableFile(path.with_suffix(".csv"))] == pairs


@given(st.data())
def test_any_hparams(data):
    hparams = registry.hparams("transformer_base")
    words = st.sampled_from([*"=,[] -", "1", "1e999", "nan", "9" * 400, "true", "0.5", "é"])
    name = data.draw(st.sampled_from(sorted(before := hparams.values())))
    try:
        hparams.parse(f"{name}={''.join(data.draw(st.lists(words, max_size=4)))}")
    except UserError:
        assert hparams.values() == before
    else:
        assert before[name] is None or type(hparams.get(name)) is type(before[name])


def key_paths(content, start=()):
    keys = content if isinstance(content, dict) else ()
    for key in keys:
        yield *start, key
        yield from key_paths(content[key], (*start, key))


@contextlib.contextmanager
def corrupted(path, data):
    """Replaces or deletes one value of a JSON file, until the context ends."""
    original, content = path.read_bytes(), read_json(path)
    *way, key = data.draw(
        st.sampled_from([x for x in key_paths(content) if x[:-1] != ("hparams",)])
    )
    holder = content
    for step in way:
        holder = holder[step]
    holder[key] = data.draw(VALUES)
    if data.draw(st.integers(0, 5)) == 0:
        del holder[key]
    path.write_text(json.dumps(content))
    try:
        with contextlib.suppress(UserError):
            yield
    finally:
        path.write_bytes(original)


@pytest.fixture(scope="module")
def copies(data_dir, model_dir, path):
    return [shutil.copytree(x, path.with_name(x.name)) for x in (data_dir, model_dir)]


@settings(max_examples=200)
@given(st.data())
def test_any_model_json(copies, data):
    with corrupted(ModelDir(copies[1]).settings_path, data):
        found = open_model(copies[1], Options())
        codec = Codec(found.problem, found.hparams)
        assert codec.tokens("targets", codec.encode("targets", "eins"))
        codec.check_source("one")


@settings(max_examples=200)
@given(st.data())
def test_any_datagen_json(copies, data):
    with corrupted(copies[0] / "datagen.json", data):
        stored = StoredData(copies[0])
        stored.problem_hparams()
        assert len(stored.index("train").offsets) == 1500
