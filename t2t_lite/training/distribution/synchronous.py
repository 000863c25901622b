"""Synchronous data parallelism: every worker computes its shard of each batch."""

import contextlib
import dataclasses
import hashlib
import logging
from collections.abc import Iterator, Sequence

import tensorflow as tf

from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.batching import Batch
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store.data_dir import DataDir
from t2t_lite.store.manifest import Json
from t2t_lite.training.config import TrainConfig
from t2t_lite.training.coordinator import StepFunction
from t2t_lite.training.distribution.joining import TaskCoordinator
from t2t_lite.training.distribution.placement import Placement, local_devices
from t2t_lite.training.interrupts import deferred_interrupts
from t2t_lite.training.setup.planning import Plan
from t2t_lite.training.state import StepMetrics, TrainState
from t2t_lite.training.step import TrainStep
from t2t_lite.training.worker import Worker, choose_threads

_log = logging.getLogger(__name__)


class SynchronousCoordinator(TaskCoordinator):
    """The chief sends its plan, and then each step's number and learning rate.

    The other tasks call `run_worker`. `MultiWorkerMirroredStrategy` all-reduces the gradients.
    """

    def connect(self, devices: Sequence[str]) -> Placement:
        cluster, own = self.cluster, self.channel.own
        if cluster.is_chief:
            self.channel.send(begin=True)
        self.channel.agree("the devices that compute", list(devices))
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(cluster.jobs()),
            task_type=own.job,
            task_id=own.number,
            num_accelerators={"GPU": sum(device.startswith("GPU") for device in devices)},
        )
        with self.channel.communicating(is_first=True):
            strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
            placement = Placement(
                strategy.extended.worker_devices,
                strategy,
                rank=cluster.tasks.index(own),
                world_size=self.workers,
            )
            with placement.variable_scope():
                placement.broadcast([tf.Variable(0.0)])  # This tries every connection.
        return placement

    def broadcast_plan(self, plan: Plan, state: TrainState) -> None:
        self.channel.send(
            names=[plan.model, plan.hparams_set, plan.data.problem_name],
            hparams=plan.hparams.values(),
            target_space_id=plan.problem.target_space_id,
            seed=plan.seed,
            state=state.to_json(),
            data=_digest(plan.data, plan.examples),
        )
        self.channel.barrier()  # The workers have found the same data.

    @contextlib.contextmanager
    def distribute(self, step: TrainStep) -> Iterator[StepFunction]:
        def run(batches: Sequence[Batch], learning_rate: float, number: int) -> StepMetrics:
            self.channel.send(step=number, learning_rate=learning_rate)
            with self.communicating():
                metrics = step(batches, learning_rate, number)
            for _ in range(self.workers - 1):  # Any request to stop has arrived before this.
                self.channel.receive()
            return metrics

        yield run

    def describe(self, worker: Worker) -> str:
        return f"{worker.describe()}, as one of {self.workers} synchronous workers"

    def run_worker(self, config: TrainConfig) -> None:
        if self.channel.receive() is None:  # The chief has nothing to do.
            return
        choose_threads(config.model)
        placement = self.connect(local_devices(config.runtime.worker_gpu, config.runtime.devices))
        if not (message := self.channel.receive()):
            return
        with DataDir.open(config.data_dir).read_lock():
            plan, state = self._read_plan(message, config), TrainState(**message["state"])
            self.channel.barrier()
            with self.communicating():
                worker = Worker(plan, state, config.runtime, placement)
                worker.broadcast_weights()
            _log.info("Computing in %s", self.describe(worker))
            self._run_steps(worker)

    def _read_plan(self, message: Json, config: TrainConfig) -> Plan:
        model, hparams_set, problem_name = message["names"]
        data, hparams = StoredData(config.data_dir, problem_name), HParams(**message["hparams"])
        problem = dataclasses.replace(
            data.problem_hparams(hparams), target_space_id=message["target_space_id"]
        )
        examples = Examples(data, DatasetSplit.TRAIN, problem, hparams)
        if _digest(data, examples) != message["data"]:
            raise UserError(
                f"its {data.path} holds other data than that of {self.cluster.tasks[0]}. Copy one "
                "data directory to all."
            )
        return Plan(model, hparams_set, hparams, data, problem, examples, message["seed"], {})

    def _run_steps(self, worker: Worker) -> None:
        """Reads a step ahead, so that the chief can still save when the data cannot be read."""
        upcoming = worker.upcoming_batches()
        following, _ = next(upcoming)
        failure = None
        with deferred_interrupts() as interrupted:
            for order in iter(self.channel.receive, None):
                if failure:
                    raise failure
                batches = following
                try:
                    following, _ = next(upcoming)
                except Exception as error:
                    failure = error
                    self.channel.request_stop(str(error) or type(error).__name__)
                self.channel.send(ready=True)
                with self.communicating():
                    worker.step(batches, order["learning_rate"], order["step"])
                if interrupted.is_set():
                    self.channel.request_stop()


def _digest(data: StoredData, examples: Examples) -> str:
    """Identifies the data. Unlike the fingerprint of a T2T directory, it survives copying."""
    known = (
        data.fingerprint if data.entry else [path.stat().st_size for path in data.shards("train")]
    )
    return hashlib.sha256(
        str(known).encode() + examples.lengths.astype("<i4").tobytes()
    ).hexdigest()
