"""Control messages, heartbeats and failure detection between the chief and the other tasks.

`tf.distribute` reduces the gradients. It would wait an hour for a task that never starts, and it
cannot say what tasks disagree on, so control messages go over this separate channel.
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
from t2t_lite.training.distribution import rendezvous
from t2t_lite.training.distribution.cluster import Cluster, Task
from t2t_lite.training.distribution.watchdog import Watchdog

_HEARTBEAT_SECONDS = 1.0
_GRACE_SECONDS = 5.0
_MAX_QUOTED_CHARACTERS = 600
_RESTART = "Start all tasks again, and they resume from the last checkpoint."

_log = logging.getLogger(__name__)


class ControlChannel:
    """A context that all tasks enter together. A failure of one raises `UserError` in all.

    Args:
        settings: The values that all tasks must agree on, by name.
        timeout: The seconds to wait for a task to start, or for its heartbeat.

    Attributes:
        stop_request: What the chief raises after saving, once a task has called `request_stop`.
    """

    def __init__(self, cluster: Cluster, settings: Json, timeout: float) -> None:
        assert cluster.own is not None
        self.cluster, self.own, self._timeout = cluster, cluster.own, timeout
        common = {"the cluster": cluster.jobs(), "the version": t2t_lite.__version__}
        self._settings = common | settings
        self.stop_request: BaseException | None = None
        self._links: dict[Task, rendezvous.Link] = {}
        self._heard_at: dict[Task, float] = {}
        self._inbox: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._failure, self._has_failed, self._is_over = "", threading.Event(), threading.Event()
        self._give_up_at: float | None = None
        self._watchdog: Watchdog | None = None

    def __enter__(self) -> Self:
        _log.info("This is %s. Waiting for the others.", self.own)
        try:
            (self._accept_tasks if self.cluster.is_chief else self._connect_to_chief)()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        if self.cluster.servers and self.cluster.is_chief:
            suspect = " or ".join(map(str, self._links))
            message = f"t2t-trainer: error: {_silence(suspect, self._timeout)}"
            self._watchdog = Watchdog(self._timeout + _GRACE_SECONDS, message)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        for task in self._links:
            threading.Thread(target=self._listen, args=[task], daemon=True).start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._is_over.set()
        if self._watchdog:
            self._watchdog.close()
        for link in self._links.values():
            if error is None or (isinstance(error, KeyboardInterrupt) and self.cluster.is_chief):
                link.send(end=True, is_interrupted=error is not None)
            else:
                cause = str(error) or type(error).__name__
                link.send(failure=self._failure or f"{self.own} has stopped: {cause}")
            link.close()

    def send(self, **message: Any) -> None:
        """Sends from the chief to all other tasks, or from one of those to the chief."""
        self.check()
        for link in self._links.values():
            link.send(**message)

    def request_stop(self, cause: str = "") -> None:
        """Asks the chief to save and end the run: with this error, or else as if interrupted."""
        self.send(stop=cause)

    def receive(self) -> Json | None:
        """The next message. None when the chief has ended the run."""
        while True:
            self.check()
            with contextlib.suppress(queue.Empty):  # It wakes for signals, which Windows needs.
                message = self._inbox.get(timeout=_HEARTBEAT_SECONDS / 4)
                if message.get("is_interrupted"):
                    raise KeyboardInterrupt
                return None if "end" in message else message

    def barrier(self) -> None:
        """Returns once every task has called it."""
        if not self.cluster.is_chief:
            self.send(ready=True)
        for _ in self._links:
            self.receive()
        if self.cluster.is_chief:
            self.send(ready=True)

    def agree(self, name: str, value: Any) -> None:
        """Returns once every task has called it with the chief's value."""
        if self.cluster.is_chief:
            self.send(value=value)
        elif (message := self.receive()) and message["value"] != value:
            self._fail(self._disagreement(self.own, name, value, message["value"]))
        self.barrier()

    def check(self) -> None:
        if self._failure:
            raise UserError(self._failure)

    @contextlib.contextmanager
    def communicating(self, is_first: bool = False) -> Iterator[None]:
        """Surrounds TensorFlow calls that wait for other tasks. The first has the timeout.

        A call that waits for a lost task cannot be cancelled. If it does not return by itself, the
        failure is logged and the process exits.
        """
        self._give_up_at = time.monotonic() + (self._timeout if is_first else float("inf"))
        try:
            yield
        except Exception as error:
            if self._links and type(error).__module__.startswith("tensorflow"):
                self._raise_cause(error)
            raise
        finally:
            self._give_up_at = None

    def _raise_cause(self, error: Exception) -> None:
        """Replaces TensorFlow's error with one that names the task at fault."""
        if not self._has_failed.wait(_GRACE_SECONDS / 2):
            for task, heard_at in self._heard_at.items():
                if (seconds := time.monotonic() - heard_at) > _GRACE_SECONDS:
                    self._fail(_silence(task, seconds))
            quoted = " ".join(str(error).split())[-_MAX_QUOTED_CHARACTERS:]
            self._fail(f"TensorFlow failed in {self.own}: {quoted} {_RESTART}")
        self.check()

    def _accept_tasks(self) -> None:
        missing = {str(task): task for task in self.cluster.tasks[1:]}
        deadline = time.monotonic() + self._timeout
        with rendezvous.listen(self.own) as server:
            while missing:
                if not (arrival := rendezvous.accept(server, deadline)):
                    self._fail(self._absence(*missing))
                    break
                link, handshake = arrival
                task = missing.pop(str(handshake["task"]), None)
                self._links[task or Task("unknown", len(self._links), "")] = link
                if problem := self._check_handshake(handshake, is_expected=task is not None):
                    self._fail(problem)  # Wait a little for the others, so that they are told too.
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                link.send(welcome=True)
        self.send(all_here=True)

    def _connect_to_chief(self) -> None:
        rendezvous.listen(self.own).close()
        chief, deadline = self.cluster.tasks[0], time.monotonic() + self._timeout
        link = rendezvous.connect(chief, deadline, task=str(self.own), settings=self._settings)
        if not link:
            raise UserError(self._absence(str(chief)))
        self._links[chief] = link
        link.connection.settimeout(self._timeout + _GRACE_SECONDS)
        try:
            self._fail(link.receive().get("failure", ""))
        except OSError:
            self._fail(f"{chief} stopped before all tasks had started. {_RESTART}")
        self.check()

    def _check_handshake(self, handshake: Json, is_expected: bool) -> str:
        theirs = handshake["settings"] if isinstance(handshake["settings"], dict) else {}
        for name, value in json.loads(json.dumps(self._settings)).items():
            if theirs.get(name, value) != value:
                return self._disagreement(handshake["task"], name, theirs[name], value)
        return "" if is_expected else f"Two tasks claim to be {handshake['task']}. Fix TF_CONFIG."

    def _disagreement(self, task: object, name: str, value: Any, expected: Any) -> str:
        return (
            f"{task} disagrees on {name}: it has {value!r}, and {self.cluster.tasks[0]} has "
            f"{expected!r}. Give all tasks the same."
        )

    def _absence(self, *names: str) -> str:
        return (
            f"Nothing was heard from {' or '.join(names)} in {self._timeout:g} seconds. Start "
            "it, check its address and firewall, or raise --peer_timeout_secs."
        )

    def _listen(self, task: Task) -> None:
        link = self._links[task]
        try:
            link.connection.settimeout(self._timeout)
            while "failure" not in (message := link.receive()):
                self._heard_at[task] = time.monotonic()
                if "stop" in message:
                    error = UserError(f"{task}: {message['stop']}")
                    self.stop_request = error if message["stop"] else KeyboardInterrupt()
                elif "end" in message:
                    self._inbox.put(message)
                    return
                elif message:
                    self._inbox.put(message)
            self._fail(str(message["failure"]))
        except TimeoutError:
            self._fail(_silence(task, self._timeout))
        except OSError:
            self._fail(f"{task} has died. {_RESTART}")

    def _fail(self, failure: str) -> None:
        if failure and not self._failure:
            self._failure = failure
            self._has_failed.set()

    def _send_heartbeats(self) -> None:
        failed_at = float("inf")
        while not self._is_over.wait(_HEARTBEAT_SECONDS):
            if self._watchdog:
                self._watchdog.heartbeat()
            now, give_up_at = time.monotonic(), self._give_up_at
            if give_up_at is not None and now > give_up_at:
                others = " and ".join(str(t) for t in self.cluster.tasks if t != self.own)
                self._fail(f"TensorFlow cannot reach {others}. Open all their ports to each other.")
            for link in self._links.values():
                link.send(**({"failure": self._failure} if self._failure else {}))
            failed_at = min(failed_at, now) if self._failure else failed_at
            if give_up_at is not None and now > failed_at + _GRACE_SECONDS:
                _log.error("%s", self._failure)
                os._exit(1)


def _silence(task: object, seconds: float) -> str:
    return f"{task} has been silent for {seconds:.0f} seconds. {_RESTART}"
