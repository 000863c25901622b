"""One checkpoint: a safetensors file of weights and optimizer slots, with the trainer's state.

Weights are stored as `model/NAME` and slots as `optimizer/NAME`. The state is JSON in the file's
metadata, so that one rename saves everything that belongs together.
"""

import functools
import json
import math
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from t2t_lite.errors import UserError
from t2t_lite.store import atomic, manifest
from t2t_lite.store.manifest import Json

__all__: list[str] = []

FORMAT_VERSION = 1

#: Arrays by name, each read only when it is called for, so that one at a time is in memory.
LazyArrays = dict[str, Callable[[], np.ndarray]]

_MOST_NAMES_LISTED = 8
_SAME_SETTINGS = "Use the code and settings that wrote it."


def write(path: Path, groups: Mapping[str, Mapping[str, Any]], state: Json) -> None:
    """Saves each group of arrays or variables (`model`, `optimizer`) under its name as a prefix.

    The library would first gather a copy of them all, so the file is written here, one by one.
    """
    items = {f"{group}/{n}": x for group, members in groups.items() for n, x in members.items()}
    header: Json = {
        "__metadata__": {"format_version": str(FORMAT_VERSION), "state": json.dumps(state)}
    }
    end = 0
    for name, item in items.items():
        dtype = np.dtype(getattr(item.dtype, "name", item.dtype))
        start, end = end, end + math.prod(item.shape) * dtype.itemsize
        layout = {"shape": list(item.shape), "data_offsets": [start, end]}
        header[name] = {"dtype": _dtype_code(dtype), **layout}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.writing(path) as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(np.ascontiguousarray(item).data for item in items.values())


def _dtype_code(dtype: np.dtype) -> str:
    special = {"bool": "BOOL", "bfloat16": "BF16"}
    return special.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")


def read_state(path: Path) -> Json:
    return json.loads(_opened(path).metadata()["state"])


def read(path: Path, group: str) -> LazyArrays:
    """One group. The file stays open, so a trainer may meanwhile remove it."""
    file = _opened(path)
    keys = [key for key in file.offset_keys() if key.startswith(f"{group}/")]
    return {key.partition("/")[2]: functools.partial(file.get_tensor, key) for key in keys}


def assign(arrays: LazyArrays, variables: Mapping[str, Any], origin: object) -> None:
    """Fills `variables`, whose names and shapes must be exactly those of the arrays."""
    if left := arrays.keys() - variables:
        raise UserError(
            f"{origin} has weights with no place here: {listed(left)}. {_SAME_SETTINGS}"
        )
    if lacking := variables.keys() - arrays:
        raise UserError(f"{origin} lacks the weights {listed(lacking)}. {_SAME_SETTINGS}")
    for name, variable in variables.items():
        array = arrays[name]()
        if array.shape != tuple(variable.shape):
            raise UserError(
                f"{origin} does not fit this model: {name} is {array.shape} there and "
                f"{tuple(variable.shape)} here. {_SAME_SETTINGS}"
            )
        variable.assign(array)


def listed(names: Any) -> str:
    """Some of the names, and how many more there are."""
    more = len(names) - _MOST_NAMES_LISTED
    some = ", ".join(map(str, sorted(names)[:_MOST_NAMES_LISTED]))
    return some + (f" and {more} more" if more > 0 else "")


def _opened(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"There is no checkpoint file {path}. Give a file from checkpoints/.")
    try:
        file = safetensors.safe_open(path, framework="numpy")
        metadata = file.metadata() or {}
        if not {"format_version", "state"} <= metadata.keys():
            raise manifest.damaged(path, "not a t2t-lite checkpoint")
        manifest.check_version(path, int(metadata["format_version"]), FORMAT_VERSION)
        return file
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or delete it to use the one before."
        ) from None
