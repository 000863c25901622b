"""The records of images that Inception's scripts wrote, and a builder of them from folders.

Shards are named as in `train-00000-of-01024` and `validation-00000-of-00128`. Labels start at 1,
as 0 is the background.
"""

import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.encoders import image_encoder
from t2t_lite.data_generators.encoders.array_encoder import UnreadableError
from t2t_lite.data_generators.records import example_writer, tfrecord
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.data_generators.sources.drop_log import DropLog, Dropped
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.data_generators.user_data.class_folders import Folder
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath

__all__ = ["Dataset", "build_records"]

Box = tuple[float, float, float, float]

_log = logging.getLogger(__name__)


class Dataset:
    """Describes one subset of a data set in that layout. A subclass gives the figures."""

    _classes: int
    _examples: Mapping[str, int]
    _shards: Mapping[str, int]
    _advice: str

    def __init__(self, name: str, subset: str) -> None:
        if subset not in self.available_subsets():
            raise UnknownNameError("subset", subset, self.available_subsets())
        self.name, self.subset = name, subset

    def available_subsets(self) -> list[str]:
        return ["train", "validation"]

    def num_classes(self) -> int:
        """Not counting the background."""
        return self._classes

    def num_examples_per_epoch(self) -> int:
        return self._examples[self.subset]

    def num_shards(self) -> int:
        return self._shards[self.subset]

    def download_message(self) -> str:
        """How to get the files."""
        return f"There are no {self.subset} files of {self.name}. {self._advice}"

    def data_files(self, data_dir: StrPath) -> list[Path]:
        """The shards. If there are none, the error says how to get them."""
        files = Path(data_dir).expanduser().glob(f"{self.subset}-*")
        if found := sorted(f for f in files if re.fullmatch(r"\w+-\d+-of-\d+", f.name)):
            return found
        raise UserError(f"{data_dir}: {self.download_message()}")

    def reader(self, data_dir: StrPath) -> Iterator[Example]:
        """Each record's features as arrays, such as `image/encoded` and `image/class/label`."""
        files = self.data_files(data_dir)
        return (tfrecord.parse(content) for file in files for _, content in tfrecord.scan(file))


def build_records(
    dataset: Dataset,
    files: Folder | Iterable[tuple[StrPath, str]],
    classes: Sequence[str],
    data_dir: StrPath,
    descriptions: Mapping[str, str] | None = None,
    boxes: Mapping[str, Sequence[Box]] | None = None,
) -> dict[str, Any]:
    """Writes a subset's shards. A warning names each file that is dropped.

    Args:
        files: A `class_folders.Folder`; or each file's path and its class.
        classes: All the classes, in the order of their labels.
        descriptions: For ImageNet, whose classes are synsets: their names in words.
        boxes: By a file's name, each object's `xmin`, `ymin`, `xmax` and `ymax`, from 0 to 1.

    Returns:
        How many files were `read`, `kept` and `dropped` by reason.
    """
    pairs = files if isinstance(files, Folder) else (Pair(n, *x) for n, x in enumerate(files, 1))
    drop_log = write_subset(dataset, pairs, classes, data_dir, descriptions, boxes)
    for _, reason, file in drop_log.rows():
        _log.warning("Dropped %s: %s", file, reason.replace("_", " "))
    return drop_log.to_json()


def write_subset(
    dataset: Dataset,
    files: Iterable[Pair | Dropped],
    classes: Sequence[str],
    data_dir: StrPath,
    descriptions: Mapping[str, str] | None = None,
    boxes: Mapping[str, Sequence[Box]] | None = None,
) -> DropLog:
    labels = {name: number for number, name in enumerate(classes, start=1)}

    def example(file: Pair | Dropped) -> dict[str, Any] | Dropped:
        if isinstance(file, Dropped):
            return file
        path, name = Path(file.inputs), file.targets
        try:
            if name not in labels:
                raise UnreadableError("unknown_label", name)
            features = _image_features(path) | {"class/label": [labels[name]], "class/text": [name]}
        except UnreadableError as error:
            return Dropped(error.reason, file.line, str(path))
        if descriptions is not None:
            features |= {"class/synset": [name], "class/text": [descriptions.get(name, name)]}
        if found := (boxes or {}).get(path.name):
            sides = zip(("xmin", "ymin", "xmax", "ymax"), zip(*found, strict=True), strict=True)
            features |= {f"object/bbox/{side}": list(values) for side, values in sides}
            features["object/bbox/label"] = [labels[name]] * len(found)
        return {f"image/{key}": values for key, values in features.items()}

    drop_log, count = DropLog(), dataset.num_shards()
    Path(data_dir).mkdir(parents=True, exist_ok=True)
    paths = [Path(data_dir, f"{dataset.subset}-{i:05d}-of-{count:05d}") for i in range(count)]
    example_writer.write_shards(drop_log.keep(map(example, files)), paths)
    return drop_log


def _image_features(path: Path) -> dict[str, list]:
    """An upright RGB JPEG keeps its bytes. Any other image is made into one."""
    image = next(image_encoder.read_frames(path))
    with image_encoder.opened_image(path) as (stored, _):
        is_rgb_jpeg = (stored.format, stored.mode) == ("JPEG", "RGB")
        is_usable = is_rgb_jpeg and not image_encoder.is_rotated(stored)
    converted = io.BytesIO()
    if not is_usable:
        image.convert("RGB").save(converted, "JPEG", quality=100)
    return {
        "encoded": [path.read_bytes() if is_usable else converted.getvalue()],
        "height": [image.height],
        "width": [image.width],
        "channels": [3],
        "colorspace": ["RGB"],
        "format": ["JPEG"],
        "filename": [path.name.encode(errors="replace")],
    }
