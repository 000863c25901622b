"""Writes examples into shuffled shards, as T2T lays them out."""

import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators import records
from t2t_lite.store import atomic

__all__: list[str] = []

_RECORDS_BUFFERED = 20_000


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
    framed = (records.frame(records.serialize(example)) for example in examples)
    one_round = len(paths) * in_a_row
    whole_rounds = one_round * (_RECORDS_BUFFERED // one_round + 1)
    try:
        for draft in drafts:
            draft.write_bytes(b"")
        while buffered := list(itertools.islice(framed, whole_rounds)):
            for shard, draft in enumerate(drafts):
                with draft.open("ab") as file:
                    for start in range(shard * in_a_row, len(buffered), one_round):
                        file.writelines(buffered[start : start + in_a_row])
        for draft, path in zip(drafts, paths, strict=True):
            contents = [content for _, content in records.scan(draft)]
            if shuffle:
                random.shuffle(contents)
            with atomic.writing(path) as shuffled:
                shuffled.writelines(map(records.frame, contents))
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
