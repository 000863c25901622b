"""The index of a split: each record's offset and lengths, for random access and bucketing."""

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

_FORMAT_VERSION = 3  # An index of any other is built again.
_SIGNED_BYTES = 4096
_NO_TASK = -1


@dataclasses.dataclass(frozen=True)
class RecordIndex:
    """The index of N records in S shards: 12 bytes a record, or 16 if a shard has over 4 GiB.

    Attributes:
        ends: `[S]`, the cumulative number of records in the shards.
        offsets: `[N]`, each record's byte offset in its shard.
        lengths: `[N, 2]`, the lengths of its inputs (0 if it has none) and targets.
        tasks: `[N]`, its task in a mixture, which takes two bytes more. Otherwise `[0]`.
    """

    ends: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    tasks: np.ndarray


def measure(example: Mapping[str, Any]) -> tuple[int, int, int]:
    """The lengths of an example's inputs and targets, and its task."""
    named = tfrecord.rename_image_features(example)
    task = int(named[tfrecord.TASK][0]) if len(named.get(tfrecord.TASK, ())) else _NO_TASK
    return len(named.get("inputs", ())), len(named.get("targets", ())), task


def of_shard(sizes: Sequence[int], measured: Sequence[tuple[int, int, int]]) -> RecordIndex:
    """The index of one shard, from each record's size in the file and its `measure`."""
    edges, table = np.cumsum([0, *sizes]), np.array(measured, np.int32).reshape(-1, 3)
    offsets = edges[:-1].astype(np.uint32 if edges[-1] < 2**32 else np.int64)
    tasks = table[table[:, 2] != _NO_TASK, 2].astype(np.int16)
    return RecordIndex(np.array([len(sizes)]), offsets, table[:, :2].copy(), tasks)


def concatenate(parts: Sequence[RecordIndex]) -> RecordIndex:
    """Joins the indexes of single shards."""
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
                with tfrecord.locating_errors(shards[shard], file.seek(index.offsets[position])):
                    found[position] = parse(tfrecord.read_record(file) or b"")
    return [found[position] for position in wanted.tolist()]


def signatures(shards: Sequence[Path]) -> list[str]:
    """A hash of each shard's name, size and last bytes. It is fast, and the same for a copy."""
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
    """The shards' index. It is stored at `path`, or in the cache if that is None or read-only."""
    candidates = [candidate for candidate in (path, _cache_path(shards)) if candidate]
    for candidate in candidates:
        with (
            contextlib.suppress(OSError, TypeError, safetensors.SafetensorError),
            safetensors.safe_open(candidate, framework="numpy") as file,
        ):
            index = RecordIndex(**{name: file.get_tensor(name) for name in file.offset_keys()})
            if file.metadata() == _metadata(index, shards):
                return index
    index = concatenate([_scan_shard(shard) for shard in shards])
    for candidate in candidates:
        with contextlib.suppress(OSError):  # An index that cannot be kept is built again next time.
            store(index, shards, candidate)
            break
    return index


def store(index: RecordIndex, shards: Sequence[Path], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(
        path, safetensors.numpy.save(vars(index), _metadata(index, shards)), wait=True
    )


def _metadata(index: RecordIndex, shards: Sequence[Path]) -> dict[str, str]:
    """A single entry, because safetensors would write several in an arbitrary order."""
    sums = [(x.dtype.str, x.shape, zlib.crc32(x.reshape(-1).data)) for x in vars(index).values()]
    return {"index": f"{_FORMAT_VERSION} {signature(shards)} {sums}"}


def _scan_shard(shard: Path) -> RecordIndex:
    sizes, measured = [], []
    for offset, content in tfrecord.scan(shard):
        with tfrecord.locating_errors(shard, offset):
            measured.append(measure(tfrecord.parse(content)))
        sizes.append(len(content) + tfrecord.FRAME_BYTES)
    return of_shard(sizes, measured)


def _cache_path(shards: Sequence[Path]) -> Path:
    identity = repr([(shard.resolve(), shard.stat().st_mtime_ns) for shard in shards])
    name = hashlib.sha256(identity.encode()).hexdigest()[:32]
    return machine.cache_folder() / f"index.{name}.safetensors"
