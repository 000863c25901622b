"""MNIST and CIFAR-10. The last 5,000 training images of each are its dev set."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders.image_encoder import ImageEncoder
from t2t_lite.data_generators.media_problems import MediaProblem
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.downloads import maybe_download
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.text_problems import Sample

_MNIST_URL = "https://storage.googleapis.com/cvdf-datasets/mnist"
_MNIST_SHA256 = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
_CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
_CIFAR_SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_HELD_OUT = 5000


class _SmallImages(MediaProblem):
    dataset_splits = (*MediaProblem.dataset_splits, {"split": "test", "shards": 1})

    def _arrays(self, tmp_dir: str, is_test: bool) -> tuple[np.ndarray, np.ndarray]:
        """The images and their labels."""
        raise NotImplementedError

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        images, labels = self._arrays(tmp_dir, dataset_split == DatasetSplit.TEST)
        cut = len(labels) - min(_HELD_OUT, len(labels) // 10)
        parts = {DatasetSplit.TRAIN: slice(cut), DatasetSplit.EVAL: slice(cut, None)}
        part = parts.get(dataset_split, slice(None))
        for image, label in zip(images[part], labels[part].tolist(), strict=True):
            yield {"inputs": image, "targets": label}


@registry.register_problem
class ImageMnist(_SmallImages):
    """Handwritten digits (LeCun, Cortes and Burges)."""

    def fixed_encoders(self) -> dict[str, Any]:
        return {"inputs": ImageEncoder(28, 28, 1), "targets": ClassLabelEncoder("0123456789")}

    def _arrays(self, tmp_dir: str, is_test: bool) -> tuple[np.ndarray, np.ndarray]:
        def read(part: str, header: int) -> np.ndarray:
            name = f"{'t10k' if is_test else 'train'}-{part}"
            file, folder = f"{name}-ubyte.gz", Path(tmp_dir, "mnist")
            packed = maybe_download(folder, file, f"{_MNIST_URL}/{file}", _MNIST_SHA256[name])
            archives.gunzip_file(packed, folder / name)
            return np.fromfile(folder / name, np.uint8, offset=header)

        return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


@registry.register_problem
class ImageCifar10(_SmallImages):
    """Small photographs of ten kinds (Krizhevsky, 2009), from the archive that has no pickles."""

    def fixed_encoders(self) -> dict[str, Any]:
        return {
            "inputs": ImageEncoder(32, 32),
            "targets": ClassLabelEncoder(_CIFAR_CLASSES.split()),
        }

    def _arrays(self, tmp_dir: str, is_test: bool) -> tuple[np.ndarray, np.ndarray]:
        names = ["test_batch"] if is_test else [f"data_batch_{n}" for n in range(1, 6)]
        members = [f"cifar-10-batches-bin/{name}.bin" for name in names]
        paths = archives.fetch(tmp_dir, _CIFAR_URL, members, _CIFAR_SHA256)
        rows = np.concatenate([np.fromfile(path, np.uint8) for path in paths]).reshape(-1, 3073)
        return rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, 0]
