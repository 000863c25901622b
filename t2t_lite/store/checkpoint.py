"""One checkpoint: a safetensors file of weights and optimizer slots, with the trainer's state.

Weights are stored as `model/NAME` and slots as `optimizer/NAME`. The state is JSON in the file's
metadata, so that one rename saves everything that belongs together.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from t2t_lite.errors import UserError
from t2t_lite.store import atomic, manifest
from t2t_lite.store.manifest import Json

__all__: list[str] = []

FORMAT_VERSION = 1

Arrays = Mapping[str, np.ndarray]


def write(path: Path, groups: Mapping[str, Arrays], state: Json) -> None:
    """Saves each group of arrays (`model`, `optimizer`) under its name as a prefix."""
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    metadata = {"format_version": str(FORMAT_VERSION), "state": json.dumps(state)}
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(path, safetensors.numpy.save(arrays, metadata))


def read_state(path: Path) -> Json:
    with _opened(path) as file:
        return json.loads(file.metadata()["state"])


def restore(path: Path, group: str, variables: Mapping[str, Any]) -> None:
    """Assigns a group to `variables`, whose names and shapes must be exactly the group's."""
    with _opened(path) as file:
        keys = [key for key in file.offset_keys() if key.startswith(f"{group}/")]
        stored = {key.partition("/")[2]: tuple(file.get_slice(key).get_shape()) for key in keys}
        wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
        if stored != wanted:
            name = min(n for n in {*stored, *wanted} if stored.get(n) != wanted.get(n))
            raise UserError(
                f"{path} does not fit this model: {name} is {stored.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} here. Use the code and settings that wrote it."
            )
        for name, variable in variables.items():
            variable.assign(file.get_tensor(f"{group}/{name}"))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise UserError(f"There is no checkpoint file {path}. Give a file from checkpoints/.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if not {"format_version", "state"} <= metadata.keys():
                raise manifest.damaged(path, "not a t2t-lite checkpoint")
            manifest.check_version(path, int(metadata["format_version"]), FORMAT_VERSION)
            yield file
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or delete it to use the one before."
        ) from None
