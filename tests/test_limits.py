"""Input past each limit of `docs/promises.md` is refused, within a cap on memory and CPU time."""

import gzip
import json
import shutil
import subprocess
import sys
import zipfile

import pyarrow.parquet
import pytest

from tests.data_generators.test_table_formats import memory
from tests.support import Result, assert_refused, command, read_json

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap"),
]


def capped(binary, **flags):
    """Runs a binary with 1 GB of memory and 30 seconds of CPU time."""
    caps = 'ulimit -d 1000000; ulimit -t 30; OPENBLAS_NUM_THREADS=1 exec "$@"'
    words = ["sh", "-c", caps, "sh", *command(binary, **flags)]
    done = subprocess.run(words, input="a\n", capture_output=True, text=True, check=False)
    return Result(done.returncode, done.stdout, done.stderr)


def endless_line(path):
    path.write_bytes(gzip.compress(b"a" * 2**20) * 4096)


def endless_field(path):
    path.write_bytes(
        gzip.compress(b'a,b\nc,d\n"') + gzip.compress((b"e," * 500 + b"\n") * 999) * 4096
    )


def endless_file(path):
    path.write_bytes(gzip.compress((b"a" * 99_999 + b"\tb\n") * 10) * 4096)


def endless_workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book, book.open("x", "w") as part:
        part.writelines([bytes(2**20)] * 260)


def endless_parquet(path):
    same = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["a" * 100_000])
    table = pyarrow.table({"inputs": same, "targets": same})
    pyarrow.parquet.write_table(table, path, store_schema=False)


def endless_entities(path):
    steps = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    memory(path, [{"en": "&e10;", "de": "b"}], start=f'<!DOCTYPE tmx [<!ENTITY e0 "a">{steps}]>')


def deep_xml(path):
    memory(path, [{"en": "<hi>" * 100_000, "de": "b"}])


def deep_json(path):
    path.write_text('{"inputs": "a", "targets": ' + "[" * 100_000)


@pytest.mark.parametrize(
    ("write", "name", "cause"),
    [
        (endless_line, "a.tsv", "10,000,000 characters"),
        (endless_field, "a.csv", "field limit (10000000)"),
        (endless_file, "a.tsv", "200 times its size"),
        (endless_workbook, "a.xlsx", "200 times its size"),
        (endless_parquet, "a.parquet", "200 times its size"),
        (endless_entities, "a.tmx", "broken XML"),
        (deep_xml, "a.tmx", "depth"),
        (deep_json, "a.jsonl", "invalid_json"),
    ],
)
def test_a_table_past_a_limit_is_refused(write, name, cause, tmp_path):
    write(tmp_path / name)
    result = capped("datagen", data_dir=tmp_path / "data", train_file=tmp_path / name)
    assert_refused(result, tmp_path / name, cause)


def deep_settings(path):
    path.write_text("[" * 100_000)


def huge_settings(path):
    with path.open("ab") as file:
        file.truncate(2**32)


def deep_model(path):
    settings = read_json(path)
    settings["hparams"]["num_encoder_layers"] = 10**9
    path.write_text(json.dumps(settings))


def huge_vocabulary(path):
    settings = read_json(path)
    words = {"type": "tokens", "reverse": False, "replace_oov": None, "num_reserved_ids": 2}
    settings["problem_hparams"]["vocabulary"]["inputs"] |= words | {"file": "vocab.words"}
    path.write_text(json.dumps(settings))
    path.with_name("vocab.words").write_text("a\n" * 30_000_000)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (deep_settings, "recursion"),
        (huge_settings, "64 MiB"),
        (deep_model, "4,096"),
        (huge_vocabulary, "2,000,000"),
    ],
)
def test_a_model_past_a_limit_is_refused(corrupt, cause, model_dir, tmp_path):
    corrupt(shutil.copytree(model_dir, tmp_path / "model") / "model.json")
    assert_refused(capped("decoder", output_dir=tmp_path / "model"), cause)


def test_a_beam_past_the_limit_is_refused(model_dir):
    result = capped("decoder", output_dir=model_dir, decode_hparams="beam_size=1000000")
    assert_refused(result, "1,024")
