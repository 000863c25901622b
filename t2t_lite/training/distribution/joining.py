"""Joins this process to the cluster of `TF_CONFIG`, and gives it a coordinator."""

import contextlib
from collections.abc import Iterator

from t2t_lite.errors import UserError
from t2t_lite.training.config import TrainConfig
from t2t_lite.training.coordinator import Coordinator
from t2t_lite.training.distribution.channel import ControlChannel
from t2t_lite.training.distribution.cluster import Cluster

_SHARED_FLAGS = (
    "problem model hparams_set hparams random_seed warm_start_from train_steps train_minutes"
)
_SHARED_RUNTIME_FLAGS = "precision xla_compile deterministic"


class TaskCoordinator(Coordinator):
    """The base of a cluster's coordinators. Every task has one, and only the chief's trains."""

    def __init__(self, channel: ControlChannel) -> None:
        self.channel, self.cluster = channel, channel.cluster
        self.workers = len(self.cluster.workers)

    @property
    def stop_request(self) -> BaseException | None:
        return self.channel.stop_request

    def communicating(self) -> contextlib.AbstractContextManager:
        return self.channel.communicating()

    def run_worker(self, config: TrainConfig) -> None:
        """Runs a task other than the chief, until the chief ends the run."""
        raise NotImplementedError


@contextlib.contextmanager
def join_cluster(cluster: Cluster, config: TrainConfig) -> Iterator[TaskCoordinator]:
    """Waits for all tasks, checks that their flags agree, and yields the coordinator."""
    if any("CPU" in name.upper() for name in config.runtime.devices):
        raise UserError("A cluster's task has one CPU device. Give --worker_gpu=0, not --devices.")
    if cluster.servers and config.runtime.deterministic:
        raise UserError("Asynchronous training is never repeatable. Drop --deterministic.")
    flags = {name: getattr(config, name) for name in _SHARED_FLAGS.split()}
    flags |= {name: getattr(config.runtime, name) for name in _SHARED_RUNTIME_FLAGS.split()}
    settings = {f"--{name}": str(value or "") for name, value in flags.items()}
    if cluster.servers and not cluster.is_chief:  # Such a task only runs what the chief sends.
        settings = {}
    with ControlChannel(cluster, settings, config.peer_timeout_secs) as channel:
        # These import TensorFlow, which a failed rendezvous need not wait for.
        from t2t_lite.training.distribution import parameter_servers, synchronous

        if cluster.servers:
            yield parameter_servers.ParameterServerCoordinator(channel)
        else:
            yield synchronous.SynchronousCoordinator(channel)
