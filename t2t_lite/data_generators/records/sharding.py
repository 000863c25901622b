"""The two stages from samples to shards, which any number of processes or machines may share.

    chunk of samples --encode--> a piece for each shard
    all pieces of a shard --assemble--> the shard, shuffled, with its index

Each result depends on the job and its argument alone, so any runner makes the same shards.
"""

import collections
import dataclasses
import hashlib
import marshal
import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t_lite.data_generators.records import record_index, steps, tfrecord
from t2t_lite.data_generators.records.record_index import RecordIndex
from t2t_lite.data_generators.records.steps import Step
from t2t_lite.data_generators.sources.drop_log import Dropped

__all__: list[str] = []


class Chunk(NamedTuple):
    """Samples in a row, the first of which has the place `start`; and each one's line and file."""

    start: int
    samples: list[Any]
    origins: list[tuple[int, str]]


class Shard(NamedTuple):
    """The content of a file, and what is known of it.

    Attributes:
        keys: `[N, 2]`, a hash of each record, and one of the feature that a search starts from.
        dropped: The reason, line and file of some of the job's samples.
    """

    content: bytes
    places: RecordIndex
    keys: np.ndarray
    dropped: list[tuple[str, int, str]]


@dataclasses.dataclass(frozen=True)
class Job:
    """Samples are dealt round the shards, as in T2T. One stream may fill several splits.

    Attributes:
        training: The shards of the training split, which alone is filtered.
        training_steps: Theirs, in place of `steps`.
        drops_duplicates: If so, their samples are dealt anew by content, so that duplicates meet.
    """

    steps: Sequence[Step]
    shards: int
    seed: int
    training: Sequence[int] = ()
    training_steps: Sequence[Step] = ()
    drops_duplicates: bool = False

    def encode(self, chunk: Chunk) -> list[tuple[int, bytes]]:
        pieces: dict[int, tuple[list, list]] = collections.defaultdict(lambda: ([], []))
        for place, (sample, (line, file)) in enumerate(
            zip(chunk.samples, chunk.origins, strict=True), chunk.start
        ):
            is_training = (shard := place % self.shards) in self.training
            example = steps.applied(self.training_steps if is_training else self.steps, sample)
            if isinstance(example, Dropped):
                refused = pieces[shard][1]
                refused.append((example.reason, example.line or line, example.file or file))
                continue
            content = tfrecord.serialize(example)
            source = example.get("inputs", example.get("targets", ()))
            keys = _key(content), _key(ascii(np.asarray(source, object).tolist()).encode())
            if self.drops_duplicates and is_training:
                shard = self.training[keys[0] % len(self.training)]
            kept = pieces[shard][0]
            kept.append((place, content, record_index.measures(example), keys, line, file))
        return [(shard, marshal.dumps(piece)) for shard, piece in pieces.items()]

    def assemble(self, number: int, pieces: Iterable[bytes]) -> Shard:
        entries: dict[Any, tuple] = {}
        dropped, by_content = [], self.drops_duplicates and number in self.training
        for kept, refused in map(marshal.loads, pieces):
            dropped += refused
            for entry in kept:
                key = entry[1] if by_content else entry[0]
                if (twin := entries.setdefault(key, entry)) is not entry:
                    entries[key] = min(twin, entry)
                    dropped.append(("duplicate", *max(twin, entry)[-2:]))
        ordered = sorted(entries.values())
        random.Random(f"{self.seed} {number}").shuffle(ordered)
        framed = [tfrecord.frame(entry[1]) for entry in ordered]
        index = record_index.of_shard(list(map(len, framed)), [entry[2] for entry in ordered])
        keys = np.array([entry[3] for entry in ordered], np.uint64).reshape(-1, 2)
        return Shard(b"".join(framed), index, keys, dropped)


def _key(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
