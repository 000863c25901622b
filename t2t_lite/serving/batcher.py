"""Dynamic batching: one thread runs the model on as many waiting requests as fit in a batch."""

import collections
import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable, Hashable

from t2t_lite.serving.limits import HTTPError

_MAX_BATCH_LINES = 128
_BATCH_TIMEOUT = 0.003  # Seconds.


@dataclasses.dataclass(eq=False)
class Job:
    """Items, and a function that gives a result for each.

    Jobs with equal `key`s have the same function, and may share a batch. One without runs alone.
    """

    run: Callable[[list], list]
    items: list
    key: Hashable = None
    future: concurrent.futures.Future = dataclasses.field(default_factory=concurrent.futures.Future)


class Batcher:
    """A context manager that runs jobs, the oldest first. On exit it finishes those queued.

    Args:
        capacity: The most items that may wait.
        on_batch: Called with the size of each batch.
    """

    def __init__(self, capacity: int, on_batch: Callable[[int], None]) -> None:
        self._capacity, self._on_batch = capacity, on_batch
        self._jobs: collections.deque[Job] = collections.deque()
        self._changed = threading.Condition()
        self._is_open = False
        self.waiting = 0

    def __enter__(self) -> None:
        self._is_open = True
        self._thread = threading.Thread(target=self._work, name="batcher", daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify()
        self._thread.join()

    def check_capacity(self, items: int) -> None:
        if not self._is_open:
            raise HTTPError(503, "The server is not taking requests. Try again later.")
        if self.waiting + items > self._capacity:
            raise HTTPError(503, "The queue is full. Try again in a moment.")

    def submit(self, job: Job) -> concurrent.futures.Future:
        with self._changed:
            self.check_capacity(len(job.items))
            self._jobs.append(job)
            self.waiting += len(job.items)
            self._changed.notify()
        return job.future

    def _work(self) -> None:
        jobs: list[Job] = []
        while jobs := self._next(is_busy=len(jobs) > 1):
            self._run([job for job in jobs if job.future.set_running_or_notify_cancel()])

    def _next(self, is_busy: bool) -> list[Job]:
        """The next batch. Under load it waits while more jobs arrive; a lone client never waits."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._is_open)
            while is_busy and self.waiting < _MAX_BATCH_LINES:
                is_busy = self._changed.wait(_BATCH_TIMEOUT)
            batch: list[Job] = []
            size = 0
            for job in list(self._jobs):
                fits = job.key is not None and size + len(job.items) <= _MAX_BATCH_LINES
                if not batch or (fits and job.key == batch[0].key):
                    batch.append(job)
                    size += len(job.items)
                    self._jobs.remove(job)
            self.waiting -= size
            return batch

    def _run(self, jobs: list[Job]) -> None:
        """If a batch fails, each half is retried, so that only the bad request gets the error."""
        if not jobs:
            return
        items = [item for job in jobs for item in job.items]
        self._on_batch(len(items))
        try:
            results = jobs[0].run(items)
        except BaseException as error:  # A panic in a Rust library is no `Exception`.
            if len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:
                self._run(jobs[: len(jobs) // 2])
                self._run(jobs[len(jobs) // 2 :])
            return
        for job in jobs:
            own, results = results[: len(job.items)], results[len(job.items) :]
            job.future.set_result(own)
