"""One thread that runs the model, on as many waiting requests at once as it can."""

import collections
import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable, Hashable

from t2t_lite.serving.limits import RefusalError

__all__: list[str] = []

_MOST_LINES = 128
_SECONDS_TO_GATHER = 0.003


@dataclasses.dataclass(eq=False)
class Job:
    """Items, and a function that gives a result for each.

    Jobs of one `kind` have the same function, and may share a call. One of no kind runs alone.
    """

    run: Callable[[list], list]
    items: list
    kind: Hashable = None
    future: concurrent.futures.Future = dataclasses.field(default_factory=concurrent.futures.Future)


class Batcher:
    """A context in which jobs are done, the oldest first. It ends when all are.

    Args:
        capacity: The most items that may wait.
        on_batch: Told the size of each call.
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

    def check_room(self, items: int) -> None:
        if not self._is_open:
            raise RefusalError(503, "The server is not taking requests. Try again later.")
        if self.waiting + items > self._capacity:
            raise RefusalError(503, "The queue is full. Try again in a moment.")

    def submit(self, job: Job) -> concurrent.futures.Future:
        with self._changed:
            self.check_room(len(job.items))
            self._jobs.append(job)
            self.waiting += len(job.items)
            self._changed.notify()
        return job.future

    def _work(self) -> None:
        jobs: list[Job] = []
        while jobs := self._next(is_busy=len(jobs) > 1):
            self._run([job for job in jobs if job.future.set_running_or_notify_cancel()])

    def _next(self, is_busy: bool) -> list[Job]:
        """A lone client never waits. Where there are several, it waits while more keep coming."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._is_open)
            while is_busy and self.waiting < _MOST_LINES:
                is_busy = self._changed.wait(_SECONDS_TO_GATHER)
            taken: list[Job] = []
            size = 0
            for job in list(self._jobs):
                fits = job.kind is not None and size + len(job.items) <= _MOST_LINES
                if not taken or (fits and job.kind == taken[0].kind):
                    taken.append(job)
                    size += len(job.items)
                    self._jobs.remove(job)
            self.waiting -= size
            return taken

    def _run(self, jobs: list[Job]) -> None:
        """If a call fails, each half is tried by itself, so that only the culprit hears of it."""
        if not jobs:
            return
        items = [item for job in jobs for item in job.items]
        self._on_batch(len(items))
        try:
            results = jobs[0].run(items)
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:
                self._run(jobs[: len(jobs) // 2])
                self._run(jobs[len(jobs) // 2 :])
            return
        for job in jobs:
            own, results = results[: len(job.items)], results[len(job.items) :]
            job.future.set_result(own)
