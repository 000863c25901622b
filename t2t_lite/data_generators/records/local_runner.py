"""Runs a job of sharding on this machine: on all cores, unless it is soon done on one."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite import machine
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.records.sharding import Chunk, Job, Shard
from t2t_lite.errors import UserError

__all__: list[str] = []

_SECONDS_ALONE = 1.0  # About what it costs to start the workers.
_BYTES_BUFFERED = 1 << 24
_MOST_WORKERS = 16  # One reader cannot feed more.

_workers_job: Any = None


def run(
    job: Job, chunks: Iterable[Chunk], paths: Sequence[Path], is_portable: bool
) -> Iterator[Shard]:
    """The shard for each path, beside which its pieces wait. Only this process writes files."""
    drafts = [path.with_name(f".{path.name}.unshuffled") for path in paths]
    with contextlib.ExitStack() as undo:
        for draft in drafts:
            draft.write_bytes(b"")
            undo.callback(draft.unlink, missing_ok=True)
        crew = undo.enter_context(contextlib.closing(_Crew(job, is_portable)))
        _spill(itertools.chain.from_iterable(crew.map(Job.encode, chunks)), drafts)
        for draft, shard in zip(drafts, crew.map(_assemble, enumerate(drafts)), strict=True):
            draft.unlink()
            yield shard


def _spill(pieces: Iterable[tuple[int, bytes]], drafts: Sequence[Path]) -> None:
    """One file is open at a time, so any number of shards will do."""
    waiting: dict[int, list[bytes]] = collections.defaultdict(list)
    size = 0

    def flush() -> None:
        while waiting:
            shard, contents = waiting.popitem()
            with drafts[shard].open("ab") as file:
                file.writelines(map(tfrecord.frame, contents))

    for shard, piece in pieces:
        waiting[shard].append(piece)
        if (size := size + len(piece)) > _BYTES_BUFFERED:
            flush()
            size = 0
    flush()


def _assemble(job: Job, numbered: tuple[int, Path]) -> Shard:
    return job.assemble(numbered[0], (piece for _, piece in tfrecord.scan(numbered[1])))


class _Crew:
    """Calls functions of a job and an item, here at first, and then in other processes."""

    def __init__(self, job: Job, is_portable: bool) -> None:
        self._job, self._size = job, min(machine.cores(), _MOST_WORKERS) if is_portable else 1
        self._pool: Any = None
        self._seconds = 0.0

    def map(self, function: Callable[[Job, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """In order, and with few items under way."""
        begun: collections.deque[concurrent.futures.Future] = collections.deque()
        try:
            for item in items:
                if self._size == 1 or self._seconds < _SECONDS_ALONE:
                    started = time.monotonic()
                    result = function(self._job, item)
                    self._seconds += time.monotonic() - started
                    yield result
                    continue
                begun.append(self._started().submit(_call, function, item))
                if len(begun) > 2 * self._size:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        except concurrent.futures.BrokenExecutor:
            raise UserError("A worker died, perhaps for lack of memory. Run again.") from None

    def _started(self) -> Any:
        if self._pool is None:
            import loky  # Unlike Python's own pool, it does not run the user's script again.

            arguments = self._job, os.getpid()
            self._pool = loky.ProcessPoolExecutor(
                self._size, initializer=_begin, initargs=arguments
            )
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)


def _begin(job: Job, parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""
    import psutil

    global _workers_job  # noqa: PLW0603
    _workers_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _call(function: Callable[[Job, Any], Any], item: Any) -> Any:
    return function(_workers_job, item)
