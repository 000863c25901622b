"""The words between a cluster's leader and its followers, and the watch that they keep.

TensorFlow carries the tensors. It would wait an hour for a task that never comes, and cannot say
what tasks disagree on, so everything else goes through here.
"""

import contextlib
import json
import logging
import os
import queue
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.store.manifest import Json
from t2t_lite.training.distribution import meeting
from t2t_lite.training.distribution.cluster import Cluster, Task
from t2t_lite.training.distribution.guard import Guard

__all__: list[str] = []

_SECONDS_PER_BEAT = 1.0
_SECONDS_OF_GRACE = 5.0
_LONGEST_QUOTE = 600
_AGAIN = "Start all tasks again, and they go on from the last checkpoint."

_log = logging.getLogger(__name__)


class Team:
    """A context in which all tasks are present, and any one's failure is every one's error.

    A process outside a cluster is a team of one, whose methods do nothing.

    Args:
        cluster: The tasks.
        terms: What they must agree on, by name.
        timeout: The seconds to wait for a task to come, or to be heard from.

    Attributes:
        is_asked_to_stop: Whether a follower has had Ctrl-C or SIGTERM.
    """

    def __init__(self, cluster: Cluster, terms: Json, timeout: float) -> None:
        self.cluster, self._timeout = cluster, timeout
        self._terms = {"the cluster": cluster.jobs(), "the version": t2t_lite.__version__, **terms}
        self.is_asked_to_stop = False
        self._links: dict[Task, meeting.Link] = {}
        self._heard_at: dict[Task, float] = {}
        self._inbox: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._failure, self._has_failed, self._is_over = "", threading.Event(), threading.Event()
        self._give_up_at: float | None = None
        self._guard: Guard | None = None

    def __enter__(self) -> Self:
        if self.cluster.own is not None:
            _log.info("This is %s. Waiting for the others.", self.cluster.own)
            try:
                (self._gather if self.cluster.is_leader else self._join)(self.cluster.own)
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
            if self.cluster.servers and self.cluster.is_leader:
                suspect = " or ".join(map(str, self._links))
                message = f"t2t-trainer: error: {_silence(suspect, self._timeout)}"
                self._guard = Guard(self._timeout + _SECONDS_OF_GRACE, message)
            threading.Thread(target=self._beat, daemon=True).start()
            for task in self._links:
                threading.Thread(target=self._listen, args=[task], daemon=True).start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._is_over.set()
        if self._guard:
            self._guard.close()
        for link in self._links.values():
            if error is None or (isinstance(error, KeyboardInterrupt) and self.cluster.is_leader):
                link.send(end=True, is_interrupted=error is not None)
            else:
                cause = str(error) or type(error).__name__
                link.send(failure=self._failure or f"{self.cluster.own} has stopped: {cause}")
            link.close()

    def tell(self, **message: Any) -> None:
        """From the leader to all followers, or from one of those to the leader."""
        self.check()
        for link in self._links.values():
            link.send(**message)

    def hear(self) -> Json | None:
        """The next message. None when the leader has ended the run."""
        while True:
            self.check()
            with contextlib.suppress(queue.Empty):  # It wakes for signals, which Windows needs.
                message = self._inbox.get(timeout=_SECONDS_PER_BEAT / 4)
                if message.get("is_interrupted"):
                    raise KeyboardInterrupt
                return None if "end" in message else message

    def wait_for_all(self) -> None:
        """Returns once every task has called it."""
        if not self.cluster.is_leader:
            self.tell(ready=True)
        for _ in self._links:
            self.hear()
        if self.cluster.is_leader:
            self.tell(ready=True)

    def agree(self, name: str, value: Any) -> None:
        """Returns once every task has called it with the leader's value."""
        if self.cluster.is_leader:
            self.tell(value=value)
        elif (told := self.hear()) and told["value"] != value:
            self._fail(self._disagreement(self.cluster.own, name, value, told["value"]))
        self.wait_for_all()

    def check(self) -> None:
        if self._failure:
            raise UserError(self._failure)

    @contextlib.contextmanager
    def exchanging(self, is_first: bool = False) -> Iterator[None]:
        """Surrounds TensorFlow's talk with other tasks. The first must end within the timeout.

        Nothing can call TensorFlow back from waiting for a task that is lost. If it does not return
        by itself, the failure is logged and the process ends.
        """
        self._give_up_at = time.monotonic() + (self._timeout if is_first else float("inf"))
        try:
            yield
        except Exception as error:
            if self._links and type(error).__module__.startswith("tensorflow"):
                self._blame(error)
            raise
        finally:
            self._give_up_at = None

    def _blame(self, error: Exception) -> None:
        """Raises what we know of the cause of TensorFlow's error, which has the task's name."""
        if not self._has_failed.wait(_SECONDS_OF_GRACE / 2):
            for task, heard_at in self._heard_at.items():
                if (seconds := time.monotonic() - heard_at) > _SECONDS_OF_GRACE:
                    self._fail(_silence(task, seconds))
            said = " ".join(str(error).split())[-_LONGEST_QUOTE:]
            self._fail(f"TensorFlow failed in {self.cluster.own}: {said} {_AGAIN}")
        self.check()

    def _gather(self, own: Task) -> None:
        missing = {str(task): task for task in self.cluster.tasks[1:]}
        deadline = time.monotonic() + self._timeout
        with meeting.listener(own) as server:
            while missing:
                if not (arrival := meeting.greeting(server, deadline)):
                    self._fail(self._absence(*missing))
                    break
                link, said = arrival
                task = missing.pop(str(said["task"]), None)
                self._links[task or Task("stranger", len(self._links), "")] = link
                if complaint := self._complaint(said, is_expected=task is not None):
                    self._fail(complaint)
                    deadline = min(
                        deadline, time.monotonic() + _SECONDS_OF_GRACE
                    )  # To tell others.
                link.send(welcome=True)
        self.tell(all_here=True)

    def _join(self, own: Task) -> None:
        meeting.listener(own).close()
        leader, deadline = self.cluster.tasks[0], time.monotonic() + self._timeout
        if not (answer := meeting.call(leader, deadline, task=str(own), terms=self._terms)):
            raise UserError(self._absence(str(leader)))
        link = self._links[leader] = answer[0]
        link.connection.settimeout(self._timeout + _SECONDS_OF_GRACE)
        try:
            self._fail(link.receive().get("failure", ""))
        except OSError:
            self._fail(f"{leader} stopped before all tasks had come. {_AGAIN}")
        self.check()

    def _complaint(self, said: Json, is_expected: bool) -> str:
        theirs = said["terms"] if isinstance(said["terms"], dict) else {}
        for name, value in json.loads(json.dumps(self._terms)).items():
            if theirs.get(name, value) != value:
                return self._disagreement(said["task"], name, theirs[name], value)
        return "" if is_expected else f"Two tasks say that they are {said['task']}. Mend TF_CONFIG."

    def _disagreement(self, task: object, name: str, its: Any, leaders: Any) -> str:
        return (
            f"{task} disagrees on {name}: it has {its!r}, and {self.cluster.tasks[0]} has "
            f"{leaders!r}. Give all tasks the same."
        )

    def _absence(self, *names: str) -> str:
        return (
            f"No word came from {' or '.join(names)} in {self._timeout:g} seconds. Start it, check "
            "its address and firewall, or raise --peer_timeout_secs."
        )

    def _listen(self, task: Task) -> None:
        link = self._links[task]
        try:
            link.connection.settimeout(self._timeout)
            while "failure" not in (message := link.receive()):
                self._heard_at[task] = time.monotonic()
                if "stop" in message:
                    self.is_asked_to_stop = True
                elif "end" in message:
                    self._inbox.put(message)
                    return
                elif message:
                    self._inbox.put(message)
            self._fail(str(message["failure"]))
        except TimeoutError:
            self._fail(_silence(task, self._timeout))
        except OSError:
            self._fail(f"{task} has died. {_AGAIN}")

    def _fail(self, failure: str) -> None:
        if failure and not self._failure:
            self._failure = failure
            self._has_failed.set()

    def _beat(self) -> None:
        failed_at = float("inf")
        while not self._is_over.wait(_SECONDS_PER_BEAT):
            if self._guard:
                self._guard.beat()
            now, give_up_at = time.monotonic(), self._give_up_at
            if give_up_at is not None and now > give_up_at:
                others = " and ".join(str(t) for t in self.cluster.tasks if t != self.cluster.own)
                self._fail(f"TensorFlow cannot reach {others}. Open all their ports to each other.")
            for link in self._links.values():
                link.send(**({"failure": self._failure} if self._failure else {}))
            failed_at = min(failed_at, now) if self._failure else failed_at
            if give_up_at is not None and now > failed_at + _SECONDS_OF_GRACE:
                _log.error("%s", self._failure)
                os._exit(1)


def _silence(task: object, seconds: float) -> str:
    return f"{task} has been silent for {seconds:.0f} seconds. {_AGAIN}"
