"""The registered problems on the real files, and the Inception layout."""

import gzip
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from t2t_lite import registry
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.catalogue.large_images import FlowersData, ImagenetData
from t2t_lite.data_generators.records import example_writer, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.examples import Examples
from tests import media
from tests.data_generators import sources
from tests.support import assert_refused, call, succeed


def samples(name, split, folder):
    with sources.offline():
        return list(registry.problem(name).generate_samples("", str(folder), split))


def unpacked(files, folder):
    for file in files:
        media.write(folder / file.stem, gzip.decompress(file.read_bytes()))


def test_the_real_texts_have_their_checksums_and_published_sizes(reference, tmp_path):
    unpacked(reference.glob("data/multi30k/*/*.gz"), tmp_path / "multi30k")
    for name in ("ptb", "tinyshakespeare"):
        unpacked(reference.glob(f"data/{name}/*.gz"), tmp_path / name)
    unpacked(reference.glob("data/sst2/*.gz"), tmp_path / "SST-2")
    splits = "train", "eval", "test"
    for name in ("ende", "enfr", "ende_tok"):
        assert [len(samples(f"multi30k_{name}", s, tmp_path)) for s in splits] == [
            29000,
            1014,
            1000,
        ]
    texts = (samples("languagemodel_ptb10k", split, tmp_path) for split in splits)
    assert [sum(len(s["targets"].split()) for s in x) for x in texts] == [887_521, 70_390, 78_669]
    texts = (samples("languagemodel_ptb10k_stream", split, tmp_path) for split in splits)
    assert [sum(len(s["targets"].split()) for s in x) for x in texts] == [929_589, 73_760, 82_430]
    texts = (samples("languagemodel_shakespeare", split, tmp_path) for split in splits[:2])
    assert [sum(len(s["targets"]) for s in x) for x in texts] == [1_003_854, 111_540]
    labels = [s["label"] for s in samples("sentiment_sst_binary", "eval", tmp_path)]
    assert (len(labels), sum(labels)) == (872, 444)


def test_the_papers_split_of_the_dictionary_has_its_words_and_no_dev_word_is_trained_on(
    reference, tmp_path
):
    unpacked(reference.glob("data/cmudict/pronasyl/*.gz"), tmp_path / "cmudict")
    splits = [samples("g2p_cmudict_pronasyl", x, tmp_path) for x in ("train", "eval", "test")]
    train, dev, test = ({sample["inputs"] for sample in split} for split in splits)
    assert (len(train) + len(dev), len(train | dev), len(test)) == (106_837, 106_837, 12_000)
    assert (len(splits[0]) + len(splits[1]), len(splits[2])) == (113_438, 12_753)


def test_the_real_digits_have_their_official_test_sets(reference, tmp_path):
    shutil.copytree(reference / "data/mnist", tmp_path / "mnist", copy_function=shutil.copyfile)
    (tmp_path / "mnist").chmod(0o755)
    digits = samples("image_mnist", "test", tmp_path)
    assert (len(digits), [s["targets"] for s in digits[:4]]) == (10_000, [7, 2, 1, 0])
    archive = tmp_path / "26eb9aaf76e81b692f806f9140c2d2777410d7a1.tar.gz"
    shutil.copyfile(reference / "data/fsdd/fsdd_subset.tar.gz", archive)
    sizes = [len(samples("audio_spoken_digits", s, tmp_path)) for s in ("train", "eval", "test")]
    assert sizes == [1680, 120, 300]


def test_a_file_that_is_not_the_published_one_is_refused(tmp_path):
    media.write(tmp_path / "ptb/ptb.valid.txt", b"something else\n")
    with pytest.raises(UserError, match="SHA-256"):
        samples("languagemodel_ptb10k", "eval", tmp_path)


def test_cifars_planes_become_pixels(tmp_path):
    planes = bytes([3]) + bytes([10]) * 1024 + bytes([20]) * 1024 + bytes(range(32)) * 32
    media.write(tmp_path / "cifar-10-batches-bin/test_batch.bin", planes)
    (sample,) = samples("image_cifar10", "test", tmp_path)
    assert (sample["targets"], sample["inputs"][7, 5].tolist()) == (3, [10, 20, 5])


def test_t2ts_own_records_of_images_are_read_as_they_are(tmp_path):
    pixels = media.stripes(True, 0, 28)
    record = {
        "image/encoded": [media.image(pixels)],
        "image/format": ["png"],
        "image/class/label": [0],
    }
    example_writer.write_shards([record], [tmp_path / "image_mnist-train-00000-of-00001"])
    data = StoredData(tmp_path, "image_mnist")
    (example,) = Examples(data, "train", data.problem_hparams(), HParams()).read([0])
    np.testing.assert_array_equal(example["inputs"][0, :, :, 0], pixels)
    assert example["targets"].tolist() == [0]


def test_imagenet_gets_inceptions_keys_and_labels_from_one(tmp_path):
    sources.write_media(tmp_path)
    media.write(
        tmp_path / "imagenet/train/n02/in_truth_a_png.JPEG", media.image(media.stripes(1, 0))
    )
    media.write(tmp_path / "imagenet/train/n02/broken.JPEG", b"")
    counts = datagen.generate("image_imagenet", tmp_path / "data", tmp_dir=tmp_path)
    assert counts["train"]["dropped"] == {"broken_file": 1}
    train = ImagenetData("train")
    assert train.data_files(tmp_path / "data")[-1].name == "train-01023-of-01024"
    assert len(ImagenetData("validation").data_files(tmp_path / "data")) == 128
    found = {r["image/filename"][0]: r for r in train.reader(tmp_path / "data")}
    first = {key.removeprefix("image/"): x.tolist() for key, x in found[b"n01_1.JPEG"].items()}
    assert first == {
        "encoded": [(tmp_path / "imagenet/train/n01/n01_1.JPEG").read_bytes()],
        "height": [30],
        "width": [40],
        "channels": [3],
        "colorspace": [b"RGB"],
        "format": [b"JPEG"],
        "filename": [b"n01_1.JPEG"],
        "class/label": [1],
        "class/synset": [b"n01"],
        "class/text": [b"tench, Tinca tinca"],
        "object/bbox/xmin": [0],
        "object/bbox/ymin": [0.25],
        "object/bbox/xmax": [0.5],
        "object/bbox/ymax": [1],
        "object/bbox/label": [1],
    }
    converted = Image.open(io.BytesIO(found[b"in_truth_a_png.JPEG"]["image/encoded"][0]))
    assert (converted.format, converted.mode) == ("JPEG", "RGB")
    assert StoredData(tmp_path / "data").problem_hparams().vocabulary["targets"].decode(2) == "n02"


@pytest.mark.slow
def test_inceptions_records_alone_train_and_name_their_classes(tmp_path):
    photo = media.image(np.dstack([media.stripes(True, 0, 50)] * 3), "JPEG")
    for subset in ("train", "validation"):
        content = tfrecord.serialize({"image/encoded": [photo], "image/class/label": [3]})
        media.write(tmp_path / f"data/{subset}-00000-of-00001", tfrecord.frame(content) * 4)
    folders = {"data_dir": tmp_path / "data", "output_dir": tmp_path / "model"}
    succeed(
        call(
            "trainer",
            **folders,
            problem="image_flowers",
            train_steps=12,
            hparams="hidden_size=16,compress_steps=5,learning_rate_constant=0.1",
        )
    )
    path = media.write(tmp_path / "photo.jpg", photo)
    assert call("decoder", output_dir=tmp_path / "model", stdin=bytes(path)).out == "roses\n"


def test_missing_files_come_with_advice(tmp_path):
    assert FlowersData("validation").num_examples_per_epoch() == 500
    with pytest.raises(UserError, match=r"flower_photos\.tgz"):
        FlowersData("train").data_files(tmp_path)
    with pytest.raises(UserError, match="validation"):
        FlowersData("test")
    flags = {"data_dir": tmp_path, "problem": "image_imagenet"}
    assert_refused(call("datagen", **flags, tmp_dir=tmp_path), "image-net.org")
    assert_refused(call("trainer", **flags, output_dir=tmp_path / "model"), "image-net.org")
