"""Where each record of a split lies and how long it is, so that any can be read at once."""

import array
import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from t2t_lite.data_generators import records
from t2t_lite.store import atomic

__all__: list[str] = []

_FORMAT_VERSION = 2  # An index of any other is built again.
_SIGNED_BYTES = 4096


@dataclasses.dataclass(frozen=True)
class RecordIndex:
    """16 bytes for each of the N records in S shards.

    Attributes:
        ends: `[S]`, how many records lie in each shard and those before it.
        offsets: `[N]`, each record's place in its shard.
        lengths: `[N, 2]`, the lengths of its inputs (0 if it has none) and targets.
        tasks: `[N]`, its task in a mixture, which takes two bytes more. Otherwise `[0]`.
    """

    ends: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    tasks: np.ndarray


def signature(shards: Sequence[Path]) -> str:
    """A hash of the shards' names, sizes and last bytes: quick, and the same for a copy."""
    digest = hashlib.sha256()
    for shard in shards:
        size = shard.stat().st_size
        with shard.open("rb") as file:
            file.seek(max(0, size - _SIGNED_BYTES))
            digest.update(f"{shard.name} {size} ".encode() + file.read())
    return digest.hexdigest()


def load_or_build(shards: Sequence[Path], path: Path | None) -> RecordIndex:
    """The shards' index, kept at `path`; if that is None or read-only, in the user's cache."""
    metadata = {"format_version": str(_FORMAT_VERSION), "shards": signature(shards)}
    places = [place for place in (path, _cache_path(shards)) if place]
    for place in places:
        with (
            contextlib.suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(place, framework="numpy") as file,
        ):
            if file.metadata() == metadata:
                return RecordIndex(**{name: file.get_tensor(name) for name in file.offset_keys()})
    index = _build(shards)
    for place in places:
        with contextlib.suppress(OSError):  # An index that cannot be kept is built again next time.
            place.parent.mkdir(parents=True, exist_ok=True)
            atomic.write_bytes(place, safetensors.numpy.save(vars(index), metadata))
            break
    return index


def _build(shards: Sequence[Path]) -> RecordIndex:
    ends, offsets, lengths = array.array("q"), array.array("q"), array.array("i")
    tasks = array.array("h")
    for shard in shards:
        for offset, content in records.scan(shard):
            example = records.with_our_names(records.parse(content))
            offsets.append(offset)
            lengths.extend(len(example.get(name, ())) for name in ("inputs", "targets"))
            if records.TASK in example:
                tasks.append(example[records.TASK][0])
        ends.append(len(offsets))
    sides = np.array(lengths).reshape(-1, 2)
    return RecordIndex(np.array(ends), np.array(offsets), sides, np.array(tasks))


def _cache_path(shards: Sequence[Path]) -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    identity = repr([(shard.resolve(), shard.stat().st_mtime_ns) for shard in shards])
    name = hashlib.sha256(identity.encode()).hexdigest()[:32]
    return Path(root).expanduser() / "t2t_lite" / f"index.{name}.safetensors"
