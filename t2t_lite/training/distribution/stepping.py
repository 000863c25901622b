"""How the leader has its steps made: by all workers together, or by each at its own pace."""

import concurrent.futures as futures
from collections.abc import Sequence

import tensorflow as tf

from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.step import Outcome, TrainStep

__all__: list[str] = []


class SynchronousSteps:
    """Every worker, and so also a lone one, takes part in each step."""

    def __init__(self, step: TrainStep, team: Team) -> None:
        self._step, self._team = step, team

    def start(self, batches: Sequence[Batch], learning_rate: float, step: int) -> list[Outcome]:
        """Begins a step, and returns those that have ended: here, that one."""
        self._team.tell(step=step, learning_rate=learning_rate)
        with self._team.exchanging():
            return [self._step(batches, learning_rate, step)]

    def finish(self) -> list[Outcome]:
        return []

    def close(self) -> None:
        pass


class AsynchronousSteps:
    """Hands each step to whichever GPU, or worker without one, is free.

    Its gradient is of the weights as they were then, and others may have changed them since.
    """

    def __init__(self, step: TrainStep, team: Team) -> None:
        self._step, self._team = step, team
        self._free: list[str] = []
        names = [device.name for device in tf.config.list_logical_devices()]
        for task in team.cluster.workers:
            gpus = [name for name in names if name.startswith(f"{task.device}/device:GPU")]
            self._free += gpus or [f"{task.device}/device:CPU:0"]
        self._threads = futures.ThreadPoolExecutor(len(self._free))
        self._running: dict[futures.Future[Outcome], str] = {}

    def start(self, batches: Sequence[Batch], learning_rate: float, step: int) -> list[Outcome]:
        """Begins a step, and returns those that have ended by the time a worker is free again."""
        device = self._free.pop(0)

        def run() -> Outcome:
            with tf.device(device):
                return self._step(batches, learning_rate, step)

        self._running[self._threads.submit(run)] = device
        return [] if self._free else self._collect(futures.FIRST_COMPLETED)

    def finish(self) -> list[Outcome]:
        """Waits for all steps, so that the weights stand still."""
        return self._collect(futures.ALL_COMPLETED)

    def close(self) -> None:
        """Python would wait at its exit for a step on a lost worker. Here the team keeps watch."""
        with self._team.exchanging():
            self._threads.shutdown()

    def _collect(self, when: str) -> list[Outcome]:
        self._team.check()
        with self._team.exchanging():
            ended = futures.wait(self._running, return_when=when).done
            self._free += [self._running.pop(future) for future in ended]
            return [future.result() for future in ended]
