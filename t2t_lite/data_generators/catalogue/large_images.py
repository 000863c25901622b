"""Flowers and ImageNet. A directory of Inception's own records trains as it is."""

import collections
import hashlib
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.catalogue.inception import Box, Dataset, write_subset
from t2t_lite.data_generators.encoders.image_encoder import ImageEncoder
from t2t_lite.data_generators.media_problems import MediaProblem
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.drop_log import DropLog, Dropped
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.user_data.class_folders import Folder
from t2t_lite.errors import UserError
from t2t_lite.store.data_dir import INCEPTION, DataDir

__all__ = ["FlowersData", "ImagenetData"]

_FLOWERS_URL = "http://download.tensorflow.org/example_images/flower_photos.tgz"
_FLOWERS_SHA256 = "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c"
_FLOWERS = ("daisy", "dandelion", "roses", "sunflowers", "tulips")

_Files = list[Pair | Dropped]


class FlowersData(Dataset):
    _classes = 5
    _examples = {"train": 3170, "validation": 500}  # noqa: RUF012
    _shards = {"train": 2, "validation": 2}  # noqa: RUF012
    _advice = f"Run t2t-datagen --problem=image_flowers, which downloads {_FLOWERS_URL}."

    def __init__(self, subset: str) -> None:
        super().__init__("Flowers", subset)


class ImagenetData(Dataset):
    _classes = 1000
    _examples = {"train": 1_281_167, "validation": 50_000}  # noqa: RUF012
    _shards = {"train": 1024, "validation": 128}  # noqa: RUF012
    _advice = (
        "Register at https://image-net.org and download ILSVRC2012. Put each synset's images into "
        "TMP_DIR/imagenet/train/SYNSET and TMP_DIR/imagenet/validation/SYNSET, and run t2t-datagen "
        "--problem=image_imagenet --tmp_dir=TMP_DIR."
    )

    def __init__(self, subset: str) -> None:
        super().__init__("ImageNet", subset)


class _InceptionProblem(MediaProblem):
    """Training crops, flips and changes the colours. Evaluation takes the central 87.5 %."""

    augmentation = "resized_crop+flip+colour"
    image_size = 299
    _dataset: Any
    _classes: Sequence[str]

    def _files(self, tmp_dir: str) -> dict[str, _Files]:
        """The files of each subset."""
        raise NotImplementedError

    def _annotations(self, tmp_dir: str) -> tuple:
        return ()

    def dataset_filename(self) -> str:
        return INCEPTION

    @property
    def _missing_data_advice(self) -> str:  # type: ignore[override]
        return self._dataset("train").download_message()

    def fixed_encoders(self) -> dict[str, Any]:
        images = ImageEncoder(self.image_size, self.image_size, central_fraction=0.875)
        return {"inputs": images, "targets": ClassLabelEncoder(["background", *self._classes])}

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str:
        """A hash of the files' names, sizes and times, since their content may be 150 GB."""
        for name, entry in DataDir(data_dir).entries().items():
            if entry["stem"] == INCEPTION and name != self.name:
                raise UserError(f"{data_dir} has the shards of {name}. Choose another --data_dir.")
        digest = hashlib.sha256(ascii([self.image_size, self._annotations(tmp_dir)]).encode())
        for file in (file for files in self._files(tmp_dir).values() for file in files):
            path = Path(file.inputs if isinstance(file, Pair) else file.file)
            status = path.stat() if path.exists() else path.lstat()
            digest.update(ascii((path.parts[-2:], status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int = -1) -> dict[str, DropLog]:
        files, notes = self._files(tmp_dir), self._annotations(tmp_dir)
        return {
            split: write_subset(self._dataset(name), files[name], self._classes, data_dir, *notes)
            for split, name in {"train": "train", "dev": "validation"}.items()
        }


@registry.register_problem
class ImageFlowers(_InceptionProblem):
    """3,670 photographs from Flickr (CC BY 2.0; their credits are in the archive)."""

    _dataset, _classes = FlowersData, _FLOWERS

    def _files(self, tmp_dir: str) -> dict[str, _Files]:
        members = [f"flower_photos/{name}" for name in _FLOWERS]
        folder = archives.fetch(tmp_dir, _FLOWERS_URL, members, _FLOWERS_SHA256)[0].parent
        files = list(Folder(folder))
        random.Random(0).shuffle(files)
        count = min(FlowersData("validation").num_examples_per_epoch(), len(files) // 7)
        return {"train": files[count:], "validation": files[:count]}


@registry.register_problem
class ImageImagenet(_InceptionProblem):
    """ILSVRC2012, which each user must download.

    If `TMP_DIR/imagenet` has Inception's `imagenet_metadata.txt` and
    `imagenet_2012_bounding_boxes.csv`, the records get the synsets' names and the boxes.
    """

    _dataset = ImagenetData
    _classes: Sequence[str] = tuple(f"ID_{label}" for label in range(1, 1001))

    def _files(self, tmp_dir: str) -> dict[str, _Files]:
        files = {}
        for subset in ("train", "validation"):
            if not (folder := Path(tmp_dir, "imagenet", subset)).is_dir():
                raise UserError(ImagenetData(subset).download_message())
            files[subset] = list(Folder(folder))
        self._classes = sorted({file.targets for file in files["train"] if isinstance(file, Pair)})
        return files

    def _annotations(self, tmp_dir: str) -> tuple[dict[str, str], dict[str, list[Box]]]:
        def lines(name: str) -> list[tuple[int, str]]:
            path = Path(tmp_dir, "imagenet", name)
            return (
                [x for x in enumerate(read_lines(path), 1) if x[1].strip()] if path.exists() else []
            )

        names = dict(line.partition("\t")[::2] for _, line in lines("imagenet_metadata.txt"))
        boxes, table = collections.defaultdict(list), "imagenet_2012_bounding_boxes.csv"
        for number, line in lines(table):
            try:
                name, *sides = line.split(",")
                xmin, ymin, xmax, ymax = map(float, sides)
            except ValueError:
                raise UserError(
                    f"{table}, line {number}: write a file's name and four numbers."
                ) from None
            boxes[name].append((xmin, ymin, xmax, ymax))
        return names, boxes
