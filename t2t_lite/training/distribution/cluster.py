"""The tasks of a cluster, as the environment variable `TF_CONFIG` describes them."""

import dataclasses
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from t2t_lite.errors import UserError

__all__ = ["commands"]

_JOBS = "chief", "worker", "ps"  # In this order, the first task is the chief.
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.-]+)):(?P<port>\d{1,5})")
_CURE = "t2t-make-tf-configs writes a valid one."


class Task(NamedTuple):
    job: str
    number: int
    address: str

    def __str__(self) -> str:
        return f"{self.job} {self.number} ({self.address})"

    @property
    def host_and_port(self) -> tuple[str, int]:
        found = _ADDRESS.fullmatch(self.address)
        if not found or not 0 < int(found["port"]) < 65536:
            raise UserError(f"{self.address!r} is not an address. Write it as host:port.")
        return found["ipv6"] or found["name"], int(found["port"])

    @property
    def device(self) -> str:
        return f"/job:{self.job}/replica:0/task:{self.number}"


@dataclasses.dataclass(frozen=True)
class Cluster:
    """All tasks, and the one that this process is. Without `TF_CONFIG` there are none."""

    tasks: tuple[Task, ...] = ()
    own: Task | None = None

    @classmethod
    def from_environment(cls) -> Self:
        text = os.environ.get("TF_CONFIG", "").strip()
        try:
            config = json.loads(text or "{}")
            if not config.get("cluster"):
                return cls()
            tasks = _tasks(config["cluster"])
            job, number = _job(config["task"]["type"]), int(config["task"].get("index", 0))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"TF_CONFIG is not JSON with a cluster and a task. {_CURE}") from None
        own = next((task for task in tasks if task[:2] == (job, number)), None)
        if own is None:
            raise UserError(
                f"TF_CONFIG's cluster has no {job} {number}, which is its task. {_CURE}"
            )
        return cls(tasks, own) if len(tasks) > 1 else cls()

    @property
    def is_chief(self) -> bool:
        """Whether this process writes the model directory and tracks the budget."""
        return not self.tasks or self.own == self.tasks[0]

    @property
    def workers(self) -> list[Task]:
        """The tasks that compute gradients, the chief first."""
        return [task for task in self.tasks if task.job != "ps"]

    @property
    def servers(self) -> list[Task]:
        """The parameter servers. If there are any, training is asynchronous."""
        return [task for task in self.tasks if task.job == "ps"]

    def jobs(self) -> dict[str, list[str]]:
        names = dict.fromkeys(task.job for task in self.tasks)
        return {job: [task.address for task in self.tasks if task.job == job] for job in names}


def commands(masters: Sequence[str], ps: Sequence[str] = (), flags: str = "") -> list[str]:
    """The command that each task is to run, for a POSIX shell.

    Args:
        masters: The `host:port` of each worker. The first is the chief.
        ps: Those of the parameter servers, if training is to be asynchronous.
        flags: The trainer's, as a shell would read them.
    """
    cluster = Cluster(_tasks({"worker": list(masters), "ps": list(ps)}))
    try:
        words = shlex.join(["t2t-trainer", *shlex.split(flags)])
    except ValueError as error:
        raise UserError(f"Cannot read the trainer's flags ({error}). Fix the quotes.") from None
    configs = (
        {"cluster": cluster.jobs(), "task": {"type": task.job, "index": task.number}}
        for task in cluster.tasks
    )
    return [f"TF_CONFIG={shlex.quote(json.dumps(config))} {words}" for config in configs]


def _job(name: str) -> str:
    job = "chief" if name == "master" else name  # T2T's name for it.
    if job not in _JOBS:
        raise UserError(f"TF_CONFIG has the job {name!r}. Use only {', '.join(_JOBS)}.")
    return job


def _tasks(jobs: Mapping[str, list[str]]) -> tuple[Task, ...]:
    tasks = [
        Task(_job(job), i, a) for job, addresses in jobs.items() for i, a in enumerate(addresses)
    ]
    places = [task.host_and_port for task in tasks]
    for task, place in zip(tasks, places, strict=True):
        if places.count(place) > 1:
            raise UserError(f"{task.address} is in the cluster twice. Give each task its own port.")
    if sum(task.job == "chief" for task in tasks) > 1 or all(task.job == "ps" for task in tasks):
        raise UserError("A cluster needs a worker or a chief, and has one chief at most. Fix it.")
    return tuple(sorted(tasks, key=lambda task: (_JOBS.index(task.job), task.number)))
