"""The encoders, vocabulary learning and records against those of Tensor2Tensor 1.15.7."""

import hashlib
import itertools
import shutil

import pytest

from t2t_lite.data_generators import datagen, tokenizer
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.text_encoder import (
    ByteTextEncoder,
    SubwordTextEncoder,
    TokenTextEncoder,
)
from t2t_lite.data_generators.text_problems import Text2TextProblem
from tests import corpus
from tests.support import read_json, read_jsonl


@pytest.fixture(scope="module")
def wmt(golden):
    return SubwordTextEncoder(golden / "vocab.translate_ende_wmt32k.32768.subwords")


def multi30k(reference, name):
    return [line.strip() for line in read_lines(reference / f"data/multi30k/raw/{name}.gz")]


def test_tokens_and_subword_ids(golden, wmt):
    cases = read_jsonl(golden / "text_cases.jsonl")
    assert len(cases) == 300
    for case in cases:
        if not case["unicode_version_sensitive"]:
            assert tokenizer.encode(case["text"]) == case["tokens"]
            assert wmt.encode(case["text"]) == case["ids"]
            assert tokenizer.decode(case["tokens"]) == case["detokenized"]
            assert wmt.decode(case["ids"]) == case["decoded"]
        assert wmt.decode(wmt.encode(case["text"])) == case["text"]


def check_decoding(encoder, cases):
    assert cases
    for case in cases:
        assert encoder.decode(case["ids"]) == case["decoded"]
        assert encoder.decode(case["ids"], True) == case["decoded_strip_extraneous"]


def check_encoding(encoder, cases):
    assert cases
    for case in cases:
        if "error" in case:
            with pytest.raises(KeyError):
                encoder.encode(case["text"])
        else:
            assert encoder.encode(case["text"]) == case["ids"]
            assert encoder.decode(case["ids"]) == case["decoded"]


def test_odd_subword_ids(golden, wmt):
    cases = read_jsonl(golden / "subword_decode_cases.jsonl")
    check_decoding(wmt, cases)
    assert [wmt.decode_list(c["ids"]) for c in cases] == [c["decode_list"] for c in cases]


def test_bytes(golden):
    cases = read_json(golden / "byte_token_encoder_cases.json")["byte"]
    assert ByteTextEncoder().vocab_size == cases["vocab_size"]
    check_encoding(ByteTextEncoder(), cases["encode"])
    check_decoding(ByteTextEncoder(), cases["decode"])


@pytest.mark.parametrize("number", range(16))
def test_words(golden, tmp_path, number):
    case = read_json(golden / "byte_token_encoder_cases.json")["token"][number]
    path = corpus.write(tmp_path / "vocab", case["vocab"]) if case["source"] == "file" else None
    encoder = TokenTextEncoder(path, case["reverse"], case["vocab"], case["replace_oov"])
    encoder.store_to_file(tmp_path / "stored")
    assert (tmp_path / "stored").read_bytes() == case["stored_file"].encode()
    assert encoder.vocab_size == case["vocab_size"]
    check_encoding(encoder, case["encode"])
    check_decoding(encoder, case["decode"])


def test_a_learnt_vocabulary_and_its_ids(reference, golden):
    lines = multi30k(reference, "train.en") + multi30k(reference, "train.de")
    encoder = SubwordTextEncoder.build_from_generator(lines, 8192)
    assert bytes(encoder) == (golden / "vocab.multi30k.8192.subwords").read_bytes()
    encoded = "".join(" ".join(map(str, encoder.encode(line))) + "\n" for line in lines)
    expected = read_json(golden / "vocab_build.json")["ids_sha256"]
    assert hashlib.sha256(encoded.encode()).hexdigest() == expected


@pytest.fixture
def val200(reference):
    class Multi30kVal200(Text2TextProblem):
        name = "multi30k_val200"
        approx_vocab_size = 1024
        is_generate_per_split = True
        dataset_splits = ({"split": "train", "shards": 1},)

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            pairs = zip(multi30k(reference, "val.en"), multi30k(reference, "val.de"), strict=True)
            return [{"inputs": x, "targets": y} for x, y in itertools.islice(pairs, 200)]

    return Multi30kVal200


def stored_examples(shard):
    examples = (tfrecord.parse(content) for _, content in tfrecord.scan(shard))
    return sorted((e["inputs"].tolist(), e["targets"].tolist()) for e in examples)


def test_datagen_writes_the_same_vocabulary_and_records(golden, val200, tmp_path):
    datagen.generate(val200(), tmp_path)
    shard, vocabulary = "multi30k_val200-train-00000-of-00001", val200().vocab_filename
    assert (tmp_path / vocabulary).read_bytes() == (golden / "records" / vocabulary).read_bytes()
    expected = read_jsonl(golden / "records/examples.jsonl")
    assert stored_examples(tmp_path / shard) == sorted(
        (e["inputs"], e["targets"]) for e in expected
    )
    assert stored_examples(tmp_path / shard) == stored_examples(golden / "records" / shard)


def test_one_stream_is_distributed_over_the_same_shards(golden, val200, tmp_path):
    class Split(val200):
        name = "multi30k_val200_split"
        vocab_filename = val200().vocab_filename
        is_generate_per_split = False
        dataset_splits = tuple(
            {"split": s, "shards": n} for s, n in [("train", 3), ("eval", 1), ("test", 1)]
        )

    shutil.copyfile(golden / "records" / Split.vocab_filename, tmp_path / Split.vocab_filename)
    datagen.generate(Split(), tmp_path)
    examples = read_jsonl(golden / "records/examples.jsonl")
    by_line = {e["source_line"]: (e["inputs"], e["targets"]) for e in examples}
    shards = read_json(golden / "records/datagen_files.json")[Split.name]["source_lines"]
    assert {path.name for path in tmp_path.glob(f"{Split.name}-*")} == set(shards)
    for name, lines in shards.items():
        assert stored_examples(tmp_path / name) == sorted(by_line[line] for line in lines)
