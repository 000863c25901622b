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
    in_a_row: int = 1,
    shuffle: bool = True,
) -> None:
    """Deals the examples round-robin over `paths`, then shuffles each file with `random`.

    A shard gets `in_a_row` examples at its turn. No shard has its name until every example has been
    read. One file is open at a time, so any number of shards will do.
    """
    drafts = [path.with_name(f".{path.name}.unshuffled") for path in paths]
    framed = (tfrecord.frame(tfrecord.serialize(example)) for example in examples)
    one_round = len(paths) * in_a_row
    try:
        for draft in drafts:
            draft.write_bytes(b"")
        while buffered := _whole_rounds(framed, one_round):
            for shard, draft in enumerate(drafts):
                with draft.open("ab") as file:
                    for start in range(shard * in_a_row, len(buffered), one_round):
                        file.writelines(buffered[start : start + in_a_row])
        for draft, path in zip(drafts, paths, strict=True):
            contents = [content for _, content in tfrecord.scan(draft)]
            if shuffle:
                random.shuffle(contents)
            with atomic.writing(path) as shuffled:
                shuffled.writelines(map(tfrecord.frame, contents))
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _whole_rounds(framed: Iterator[bytes], one_round: int) -> list[bytes]:
    buffered: list[bytes] = []
    size = 0
    while size < _BYTES_BUFFERED and (more := list(itertools.islice(framed, one_round))):
        buffered += more
        size += sum(map(len, more))
    return buffered
