"""Finds and reads a checkpoint of TensorFlow 1, and names the file when that fails."""

import re
from pathlib import Path, PureWindowsPath

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

_EXTENSION = r"\.(index|meta|data-\d+-of-\d+)$"


class Checkpoint:
    """A checkpoint, given as a folder for its latest one, or by its prefix or any of its files.

    Attributes:
        prefix: The path of its files, without their extensions.
        shapes: The shape of each variable.
    """

    def __init__(self, path: StrPath) -> None:
        given = Path(path).expanduser()
        if remote.is_remote(path):  # A prefix is not a file, so its folder is mirrored.
            folder, _, name = str(path).rstrip("/").rpartition("/")
            given = remote.for_reading(folder) / name
        self.prefix = _latest(given) if given.is_dir() else Path(re.sub(_EXTENSION, "", str(given)))
        index = Path(f"{self.prefix}.index")
        self._shards = self._find_shards() if index.is_file() else []
        if not self._shards:
            missing = f"{self.prefix}.data-*" if index.is_file() else index
            raise UserError(f"{missing} is missing. Copy all files of the checkpoint.")
        try:
            self._reader = tf.train.load_checkpoint(str(self.prefix))
            self.shapes: dict[str, list[int]] = self._reader.get_variable_to_shape_map()
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
            raise UserError(f"{index} is damaged or cut short. Copy it again.") from None

    def _find_shards(self) -> list[Path]:
        pattern = rf"{re.escape(self.prefix.name)}\.data-\d{{5}}-of-(\d{{5}})"
        matches = (re.fullmatch(pattern, path.name) for path in self.prefix.parent.iterdir())
        count = max((int(match[1]) for match in matches if match), default=0)
        shards = [Path(f"{self.prefix}.data-{i:05d}-of-{count:05d}") for i in range(count)]
        for shard in shards:
            if not shard.is_file():
                raise UserError(f"{shard} is missing. Copy all files of the checkpoint.")
        return shards

    def read(self, name: str) -> np.ndarray:
        try:
            return np.asarray(self._reader.get_tensor(name))
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            named = [shard for shard in self._shards if shard.name in str(error)] or self._shards
            raise UserError(
                f"{' or '.join(map(str, named))} is damaged or cut short: {name} cannot be read. "
                "Copy it again."
            ) from None


def _latest(folder: Path) -> Path:
    """Finds the latest checkpoint. The path in the `checkpoint` file may be another machine's."""
    if (folder / "checkpoint").is_file():
        for line in read_lines(folder / "checkpoint"):
            if match := re.fullmatch(r'model_checkpoint_path: *"(.*)"', line.strip()):
                return folder / PureWindowsPath(match[1]).name
    prefixes = {
        re.sub(_EXTENSION, "", p.name) for p in folder.iterdir() if re.search(_EXTENSION, p.name)
    }
    return folder / max(prefixes, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
