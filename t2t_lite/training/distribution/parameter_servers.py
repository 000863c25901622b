"""Asynchronous training: parameter servers hold the weights, and each worker makes whole steps."""

import concurrent.futures as futures
import contextlib
import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.config import TrainConfig
from t2t_lite.training.coordinator import StepFunction
from t2t_lite.training.distribution.channel import ControlChannel
from t2t_lite.training.distribution.joining import TaskCoordinator
from t2t_lite.training.distribution.placement import Placement, local_devices
from t2t_lite.training.interrupts import deferred_interrupts
from t2t_lite.training.state import StepMetrics
from t2t_lite.training.step import TrainStep
from t2t_lite.training.worker import Worker

_log = logging.getLogger(__name__)


class ParameterServerCoordinator(TaskCoordinator):
    """The chief hands each step to a free GPU, or to a free worker that has none.

    Gradients may be stale: other steps can update the weights while one is computed. The other
    tasks call `run_worker`, and only run the operations that the chief sends them.
    """

    is_asynchronous = True

    def __init__(self, channel: ControlChannel) -> None:
        super().__init__(channel)
        self._free: list[str] = []
        self._running: dict[futures.Future[StepMetrics], str] = {}

    def connect(self, devices: Sequence[str]) -> Placement:
        cluster, own = self.cluster, self.channel.own
        self.channel.send(begin=True)
        self.channel.barrier()
        # With streams, one thread's call can overtake the creation of its arguments by another's.
        os.environ["TF_ENABLE_EAGER_CLIENT_STREAMING_ENQUEUE"] = "False"
        with self.channel.communicating(is_first=True):
            spec = tf.train.ClusterSpec(cluster.jobs())
            tf.config.experimental_connect_to_cluster(spec, own.job, own.number, "grpc", False)
        return Placement(parameter_servers=len(cluster.servers))

    def accessing_weights(self) -> contextlib.AbstractContextManager:
        return self.communicating()

    @contextlib.contextmanager
    def distribute(self, step: TrainStep) -> Iterator[StepFunction]:
        names = [device.name for device in tf.config.list_logical_devices()]
        for task in self.cluster.workers:
            gpus = [name for name in names if name.startswith(f"{task.device}/device:GPU")]
            self._free += gpus or [f"{task.device}/device:CPU:0"]
        threads = futures.ThreadPoolExecutor(len(self._free))

        def start(batches: Sequence[Batch], rate: float, number: int) -> StepMetrics | None:
            """Starts a step, and returns when a device is free again."""
            device = self._free.pop(0)

            def run() -> StepMetrics:
                with tf.device(device):
                    return step(batches, rate, number)

            self._running[threads.submit(run)] = device
            return None if self._free else self._collect(futures.FIRST_COMPLETED)

        try:
            yield start
        finally:
            with self.communicating():  # At its exit, Python would wait for a lost worker for ever.
                threads.shutdown()

    def wait_for_steps(self) -> StepMetrics | None:
        return self._collect(futures.ALL_COMPLETED)

    def describe(self, worker: Worker) -> str:
        return (
            f"{worker.model.compute_dtype}, asynchronously. Workers: {self.workers}; "
            f"parameter servers: {len(self.cluster.servers)}"
        )

    def run_worker(self, config: TrainConfig) -> None:
        channel, own = self.channel, self.channel.own
        if channel.receive() is None:  # The chief has nothing to do.
            return
        local_devices(config.runtime.worker_gpu, config.runtime.devices)
        server = tf.distribute.Server(self.cluster.jobs(), own.job, own.number, "grpc")
        channel.barrier()
        _log.info("Serving at %s", server.target)
        with deferred_interrupts(channel.request_stop):
            while channel.receive() is not None:
                pass

    def _collect(self, when: str) -> StepMetrics | None:
        self.channel.check()
        with self.communicating():
            ended = futures.wait(self._running, return_when=when).done
            self._free += [self._running.pop(future) for future in ended]
            return _combine([future.result() for future in ended]) if ended else None


def _combine(steps: list[StepMetrics]) -> StepMetrics:
    """The metrics of several steps as one. It is finite only if they all are."""
    losses, targets, norms, loads = zip(*steps, strict=True)
    totals = {layer: np.sum([load[layer] for load in loads], 0) for layer in loads[0]}
    loss = float(np.average(losses, weights=targets))
    return StepMetrics(loss, sum(targets), float(np.mean(norms)), totals)
