"""Writes examples into shuffled shards, as T2T lays them out."""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.records import tfrecord
from t2t_lite.store import atomic

__all__: list[str] = []

_BYTES_BUFFERED = 1 << 24


def write_shards(
    examples: Iterable[Mapping[str, Any]],
    paths: Sequence[Path],
    cycle_every_n: int = 1,
    shuffle: bool = True,
) -> None:
    """Distributes the examples round-robin over `paths`, then shuffles each file with `random`.

    `cycle_every_n` consecutive examples go to one shard. No shard gets its final name until all
    examples are read. Only one file is open at a time, so there may be any number of shards.
    """
    unshuffled = [path.with_name(f".{path.name}.unshuffled") for path in paths]
    framed = (tfrecord.frame(tfrecord.serialize(example)) for example in examples)
    one_round = len(paths) * cycle_every_n
    try:
        for temporary in unshuffled:
            temporary.write_bytes(b"")
        while buffered := _read_whole_rounds(framed, one_round):
            for shard, temporary in enumerate(unshuffled):
                with temporary.open("ab") as file:
                    for start in range(shard * cycle_every_n, len(buffered), one_round):
                        file.writelines(buffered[start : start + cycle_every_n])
        for temporary, path in zip(unshuffled, paths, strict=True):
            contents = [content for _, content in tfrecord.scan(temporary)]
            if shuffle:
                random.shuffle(contents)
            with atomic.writing(path) as shuffled:
                shuffled.writelines(map(tfrecord.frame, contents))
    finally:
        for temporary in unshuffled:
            temporary.unlink(missing_ok=True)


def _read_whole_rounds(framed: Iterator[bytes], one_round: int) -> list[bytes]:
    buffered: list[bytes] = []
    size = 0
    while size < _BYTES_BUFFERED and (more := list(itertools.islice(framed, one_round))):
        buffered += more
        size += sum(map(len, more))
    return buffered
