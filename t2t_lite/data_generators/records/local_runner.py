"""Runs a sharding job on this machine: in this process at first, and then on all cores."""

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
from t2t_lite.data_generators.records import example_writer, tfrecord
from t2t_lite.data_generators.records.sharding import Chunk, Job, Shard
from t2t_lite.errors import UserError

_SECONDS_ALONE = 1.0  # About what it costs to start the workers.
_MAX_WORKERS = 16  # One reader cannot feed more.

_worker_job: Any = None


def run(
    job: Job, chunks: Iterable[Chunk], paths: Sequence[Path], is_picklable: bool
) -> Iterator[Shard]:
    """Yields the shard for each path. Its pieces are spilled to a temporary file beside it.

    `is_picklable` says whether other processes can run the job. Only this one writes files.
    """
    with contextlib.closing(_WorkerPool(job, is_picklable)) as pool:
        pieces = itertools.chain.from_iterable(pool.map(Job.encode, chunks))
        with example_writer.spilled(pieces, paths) as files:
            for file, shard in zip(files, pool.map(_assemble, enumerate(files)), strict=True):
                file.unlink()
                yield shard


def _assemble(job: Job, numbered: tuple[int, Path]) -> Shard:
    return job.assemble(numbered[0], (piece for _, piece in tfrecord.scan(numbered[1])))


class _WorkerPool:
    """Maps a job's functions over items. Worker processes start only if the work takes a while."""

    def __init__(self, job: Job, is_picklable: bool) -> None:
        self._job, self._size = job, min(machine.cores(), _MAX_WORKERS) if is_picklable else 1
        self._pool: Any = None
        self._seconds = 0.0

    def map(self, function: Callable[[Job, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Yields the results in order, with a bounded number of items in flight."""
        pending: collections.deque[concurrent.futures.Future] = collections.deque()
        try:
            for item in items:
                if self._size == 1 or self._seconds < _SECONDS_ALONE:
                    started = time.monotonic()
                    result = function(self._job, item)
                    self._seconds += time.monotonic() - started
                    yield result
                    continue
                pending.append(self._executor().submit(_call, function, item))
                if len(pending) > 2 * self._size:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except concurrent.futures.BrokenExecutor:
            raise UserError("A worker died, perhaps for lack of memory. Run again.") from None

    def _executor(self) -> Any:
        if self._pool is None:
            import loky  # Unlike Python's own pool, it does not run the user's script again.

            arguments = self._job, os.getpid()
            self._pool = loky.ProcessPoolExecutor(
                self._size, initializer=_init_worker, initargs=arguments
            )
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)


def _init_worker(job: Job, parent: int) -> None:
    """Makes a worker ignore Ctrl-C, which its parent handles, and exit when the parent does."""
    import psutil

    global _worker_job  # noqa: PLW0603
    _worker_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _call(function: Callable[[Job, Any], Any], item: Any) -> Any:
    return function(_worker_job, item)
