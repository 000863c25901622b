"""Where each record of a split lies and how long it is, so that any can be read at once."""

import contextlib
import dataclasses
import hashlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from t2t_lite import machine
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.store import atomic

__all__: list[str] = []

_FORMAT_VERSION = 3  # An index of any other is built again.
_SIGNED_BYTES = 4096
_NO_TASK = -1


@dataclasses.dataclass(frozen=True)
class RecordIndex:
    """12 bytes for each of the N records in S shards; or 16, if a shard has over 4 GiB.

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


def measure(example: Mapping[str, Any]) -> tuple[int, int, int]:
    """Its two lengths, and its task."""
    named = tfrecord.with_our_names(example)
    task = int(named[tfrecord.TASK][0]) if len(named.get(tfrecord.TASK, ())) else _NO_TASK
    return len(named.get("inputs", ())), len(named.get("targets", ())), task


def of_shard(sizes: Sequence[int], measured: Sequence[tuple[int, int, int]]) -> RecordIndex:
    """From each record's size in the file, and its `measure`."""
    edges, table = np.cumsum([0, *sizes]), np.array(measured, np.int32).reshape(-1, 3)
    offsets = edges[:-1].astype(np.uint32 if edges[-1] < 2**32 else np.int64)
    tasks = table[table[:, 2] != _NO_TASK, 2].astype(np.int16)
    return RecordIndex(np.array([len(sizes)]), offsets, table[:, :2].copy(), tasks)


def concatenate(parts: Sequence[RecordIndex]) -> RecordIndex:
    """Of single shards."""
    ends = np.cumsum([len(part.offsets) for part in parts], dtype=np.int64)
    names, parts = ("offsets", "lengths", "tasks"), parts or [of_shard([], [])]
    return RecordIndex(ends, *(np.concatenate([getattr(p, n) for p in parts]) for n in names))


def read(
    shards: Sequence[Path],
    index: RecordIndex,
    positions: Iterable[int],
    parse: Callable[[bytes], tfrecord.Example] = tfrecord.parse,
) -> list[tfrecord.Example]:
    """Reads and parses the records at these positions of the split, in that order."""
    wanted = np.fromiter(positions, np.int64)
    shard_of = np.searchsorted(index.ends, wanted, side="right")
    found = {}
    for shard in np.unique(shard_of):
        with shards[shard].open("rb") as file:
            for position in wanted[shard_of == shard].tolist():
                with tfrecord.blaming(shards[shard], file.seek(index.offsets[position])):
                    found[position] = parse(tfrecord.read_record(file) or b"")
    return [found[position] for position in wanted.tolist()]


def signatures(shards: Sequence[Path]) -> list[str]:
    """Of each one's name, size and last bytes: quick, and the same for a copy."""
    found = []
    for shard in shards:
        size = shard.stat().st_size
        with shard.open("rb") as file:
            file.seek(max(0, size - _SIGNED_BYTES))
            content = f"{shard.name} {size} ".encode() + file.read()
        found.append(hashlib.sha256(content).hexdigest()[:16])
    return found


def signature(shards: Sequence[Path]) -> str:
    return hashlib.sha256(" ".join(signatures(shards)).encode()).hexdigest()


def load_or_build(shards: Sequence[Path], path: Path | None) -> RecordIndex:
    """The shards' index, kept at `path`; if that is None or read-only, in the user's cache."""
    places = [place for place in (path, _cache_path(shards)) if place]
    for place in places:
        with (
            contextlib.suppress(OSError, TypeError, safetensors.SafetensorError),
            safetensors.safe_open(place, framework="numpy") as file,
        ):
            index = RecordIndex(**{name: file.get_tensor(name) for name in file.offset_keys()})
            if file.metadata() == _metadata(index, shards):
                return index
    index = concatenate([_scanned(shard) for shard in shards])
    for place in places:
        with contextlib.suppress(OSError):  # An index that cannot be kept is built again next time.
            store(index, shards, place)
            break
    return index


def store(index: RecordIndex, shards: Sequence[Path], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(
        path, safetensors.numpy.save(vars(index), _metadata(index, shards)), wait=True
    )


def _metadata(index: RecordIndex, shards: Sequence[Path]) -> dict[str, str]:
    """One entry, as the library would write several in any order."""
    sums = [(x.dtype.str, x.shape, zlib.crc32(x.reshape(-1).data)) for x in vars(index).values()]
    return {"index": f"{_FORMAT_VERSION} {signature(shards)} {sums}"}


def _scanned(shard: Path) -> RecordIndex:
    sizes, measured = [], []
    for offset, content in tfrecord.scan(shard):
        with tfrecord.blaming(shard, offset):
            measured.append(measure(tfrecord.parse(content)))
        sizes.append(len(content) + tfrecord.FRAME_BYTES)
    return of_shard(sizes, measured)


def _cache_path(shards: Sequence[Path]) -> Path:
    identity = repr([(shard.resolve(), shard.stat().st_mtime_ns) for shard in shards])
    name = hashlib.sha256(identity.encode()).hexdigest()[:32]
    return machine.cache_folder() / f"index.{name}.safetensors"
