"""Distributes records over shard files in bounded memory, with one file open at a time."""

import collections
import contextlib
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.records import tfrecord
from t2t_lite.store import atomic

_BYTES_BUFFERED = 1 << 24


def write_shards(
    examples: Iterable[Mapping[str, Any]],
    paths: Sequence[Path],
    cycle_every_n: int = 1,
    shuffle: bool = True,
) -> None:
    """Writes examples round-robin, `cycle_every_n` at a time, and shuffles each shard.

    No shard gets its final name until all the examples are read.
    """
    records = enumerate(map(tfrecord.serialize, examples))
    with spilled(((n // cycle_every_n % len(paths), x) for n, x in records), paths) as spill_files:
        for spill_file, path in zip(spill_files, paths, strict=True):
            contents = [content for _, content in tfrecord.scan(spill_file)]
            if shuffle:
                random.shuffle(contents)
            with atomic.writing(path) as file:
                file.writelines(map(tfrecord.frame, contents))


@contextlib.contextmanager
def spilled(records: Iterable[tuple[int, bytes]], paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Appends each `(shard, record)` to a temporary file beside that shard, and gives the files."""
    spill_files = [path.with_name(f".{path.name}.unshuffled") for path in paths]
    buffers: dict[int, list[bytes]] = collections.defaultdict(list)

    def flush() -> None:
        while buffers:
            shard, contents = buffers.popitem()
            with spill_files[shard].open("ab") as file:
                file.writelines(map(tfrecord.frame, contents))

    try:
        for spill_file in spill_files:
            spill_file.write_bytes(b"")
        size = 0
        for shard, record in records:
            buffers[shard].append(record)
            if (size := size + len(record)) > _BYTES_BUFFERED:
                flush()
                size = 0
        flush()
        yield spill_files
    finally:
        for spill_file in spill_files:
            spill_file.unlink(missing_ok=True)
