import random

import pytest
import tensorflow as tf

from t2t_lite.data_generators import generator_utils as utils
from t2t_lite.data_generators import text_iterators
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.errors import UserError
from tests.corpus import write
from tests.support import read_jsonl


def numbers(path):
    return [int(tfrecord.parse(content)["n"][0]) for content in utils.read_records(path)]


def test_these_functions_write_the_shard_and_vocabulary_that_t2t_wrote(golden, tmp_path):
    recorded = read_jsonl(golden / "records/examples.jsonl")
    lines = sorted(recorded, key=lambda example: example["source_line"])
    samples = [{"inputs": e["inputs_text"], "targets": e["targets_text"]} for e in lines]
    name = "vocab.multi30k_val200.1024.subwords"
    text = (side for sample in samples for side in sample.values())
    vocab = utils.get_or_generate_vocab_inner(tmp_path, name, 1024, text, 200)
    assert (tmp_path / name).read_bytes() == (golden / "records" / name).read_bytes()

    paths = utils.train_data_filenames("multi30k_val200" + utils.UNSHUFFLED_SUFFIX, tmp_path, 1)
    utils.generate_files(text_iterators.text2text_generate_encoded(samples, vocab), paths)
    random.seed(429459)
    utils.shuffle_dataset(paths)
    (shard,) = tmp_path.glob("multi30k*")
    assert shard.name == "multi30k_val200-train-00000-of-00001"
    stored = [tfrecord.parse(content)["targets"].tolist() for content in utils.read_records(shard)]
    assert stored == [example["targets"] for example in recorded]


def test_examples_are_sharded_in_runs_and_existing_shards_are_kept(tmp_path, caplog):
    paths = utils.dev_data_filenames("p-unshuffled", tmp_path / "not-unshuffled", 2)
    cases = [None, *({"n": range(n, n + 2)} for n in range(7))]
    utils.generate_files(cases, paths, cycle_every_n=2)
    assert list(map(numbers, paths)) == [[0, 1, 4, 5], [2, 3, 6]]
    assert "read 8, kept 7, dropped 1" in caplog.text
    utils.generate_files(cases, paths, max_cases=3)
    utils.shuffle_dataset(paths, extra_fn=sorted)
    utils.generate_dataset_and_shuffle(cases, paths[:1], cases, paths[1:])
    shards = sorted((tmp_path / "not-unshuffled").iterdir())
    assert [shard.name for shard in shards] == ["p-dev-00000-of-00002", "p-dev-00001-of-00002"]
    assert list(map(numbers, shards)) == [[0, 2], [1]]


def test_tensorflow_reads_an_example():
    content = utils.to_example({"i": map(int, "12"), "f": [0.5], "s": ["é"]}).SerializeToString()
    feature = tf.train.Example.FromString(content).features.feature
    assert feature["i"].int64_list.value == [1, 2]
    assert feature["f"].float_list.value == [0.5]
    assert feature["s"].bytes_list.value == ["é".encode()]


def test_a_large_file_is_sampled_for_the_vocabulary(tmp_path):
    # 400 bytes on a budget of 20: it skips 400 / 20 / 2 lines each time, until it has 20 letters.
    write(tmp_path / "text", (f"{n:03d}" for n in range(100)))
    sampled = utils.generate_lines_for_vocab(tmp_path, [["unused.tgz", ["text"]]], 20)
    assert list(sampled) == ["010", "021", "032", "043", "054", "065", "076"]


def test_vocabularies_from_files(tmp_path):
    write(tmp_path / "a.tsv", ["left\tright"] * 3)
    tabbed = utils.get_or_generate_tabbed_vocab(tmp_path, tmp_path, "a.tsv", 1, "vocab", 90)
    whole = utils.get_or_generate_txt_vocab(None, None, 90, str(tmp_path / "*.tsv"))
    assert (
        len(tabbed.encode("right")) == len(whole.encode("left")) == 1 < len(tabbed.encode("left"))
    )
    found = utils.get_or_generate_vocab(tmp_path, tmp_path, "vocab", 99, [["absent.tgz", ["b"]]])
    assert bytes(found) == bytes(tabbed)
    with pytest.raises(UserError, match="No file matches"):
        utils.get_or_generate_txt_vocab(None, None, 90, str(tmp_path / "*.txt"))


def test_text_iterators(tmp_path, caplog):
    texts, labels = write(tmp_path / "t", [" a\tb\tc", ""]), write(tmp_path / "l", ["y", "n", ""])
    assert list(text_iterators.text2text_txt_iterator(texts, labels)) == [
        {"inputs": "a\tb\tc", "targets": "y"},
        {"inputs": "", "targets": "n"},
    ]
    tabbed = list(text_iterators.text2text_txt_tab_iterator(texts))
    assert tabbed == [{"inputs": "a", "targets": "b\tc"}]
    assert "dropped 1 (missing_column 1)" in caplog.text
    classes = text_iterators.text2class_txt_iterator(texts, labels, ["n", "y"])
    assert [sample["label"] for sample in classes] == [1, 0]
    with pytest.raises(UserError, match="line 1: 'y' is no label"):
        next(text_iterators.text2class_txt_iterator(texts, labels))
    alone = text_iterators.text2self_txt_iterator(labels)
    encoded = text_iterators.text2text_generate_encoded(alone, ByteTextEncoder(), has_inputs=False)
    assert next(encoded) == {"targets": [ord("y") + 2, 1]}
