"""Our TFRecords against TensorFlow's own reader and writer."""

import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.errors import UserError

EXAMPLE = {"ids": [3, -1, 2**40], "floats": [0.5], "names": [b"a", b"\xff"]}


def test_tensorflow_reads_ours(tmp_path):
    (tmp_path / "shard").write_bytes(tfrecord.frame(tfrecord.serialize(EXAMPLE)) * 2)
    found = [
        tf.train.Example.FromString(r.numpy())
        for r in tf.data.TFRecordDataset(str(tmp_path / "shard"))
    ]
    features = found[1].features.feature
    assert list(features["ids"].int64_list.value) == EXAMPLE["ids"]
    assert list(features["floats"].float_list.value) == EXAMPLE["floats"]
    assert list(features["names"].bytes_list.value) == EXAMPLE["names"]


def test_we_read_tensorflows(tmp_path):
    proto = tf.train.Example()
    proto.features.feature["ids"].int64_list.value.extend(EXAMPLE["ids"])
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        writer.write(proto.SerializeToString())
    [(_, content)] = tfrecord.scan(tmp_path / "shard")
    assert tfrecord.parse(content)["ids"].tolist() == EXAMPLE["ids"]


def test_any_flipped_byte_is_noticed(tmp_path):
    record = tfrecord.frame(tfrecord.serialize(EXAMPLE))
    for place, byte in enumerate(record):
        (tmp_path / "shard").write_bytes(record[:place] + bytes([byte ^ 1]) + record[place + 1 :])
        with pytest.raises(UserError, match="shard is damaged"):
            list(tfrecord.scan(tmp_path / "shard"))


def test_a_problem_reads_as_a_dataset_with_its_suffixes(tmp_path):
    datagen.generate("toy_two_vocabularies", tmp_path)

    def first(suffix):
        dataset = registry.problem(f"toy_two_vocabularies{suffix}").dataset("eval", tmp_path)
        example = next(dataset.as_numpy_iterator())
        return example["inputs"].tolist(), example["targets"].tolist()

    inputs, targets = first("")
    assert first("_rev") == (targets, inputs)
    assert first("_copy") == (inputs, inputs)
    assert first("_copy_rev") == (targets, targets)
