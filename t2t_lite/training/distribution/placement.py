"""Which devices compute, and which hold the weights."""

import contextlib
import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.layers.experts.parallelism import HERE
from t2t_lite.training.distribution.cluster import Cluster

__all__ = ["VariableDeviceChooser"]

_log = logging.getLogger(__name__)


class VariableDeviceChooser:
    """Names a device for each new variable: the parameter servers in turn, or `placement` here."""

    def __init__(
        self, num_parameter_servers: int = 0, ps_device: str = "/job:ps", placement: str = "CPU:0"
    ) -> None:
        servers = [f"{ps_device}/task:{i}/{placement}" for i in range(num_parameter_servers)]
        self._turns = itertools.cycle(servers or [f"/{placement}"])

    def __call__(self, op: object = None) -> str:
        """The next device. `op`, which TensorFlow 1 passed, makes no difference."""
        return next(self._turns)

    def scope(self) -> contextlib.AbstractContextManager:
        """Inside, each variable is made on the next device."""

        def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
            with tf.device(self()):
                return make(**arguments)

        return tf.variable_creator_scope(create)


@dataclasses.dataclass(frozen=True)
class Placement:
    """By default: one copy of the weights, and everything on the caller's device.

    Attributes:
        devices: This process's, over which each batch is dealt.
        strategy: Mirrors the weights and sums the gradients. TensorFlow's default one does neither.
        expert_devices: Over which experts are dealt, in place of being mirrored.
        cluster: The other processes.
    """

    devices: Sequence[str] = (HERE,)
    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    expert_devices: Sequence[str] = ()
    cluster: Cluster = dataclasses.field(default_factory=Cluster)

    @property
    def is_mirrored(self) -> bool:
        return self.strategy.num_replicas_in_sync > 1

    @property
    def copies(self) -> int:
        """How many of the weights this process has."""
        return len(self.devices) if self.is_mirrored else 1

    @contextlib.contextmanager
    def making_weights(self) -> Iterator[None]:
        if servers := len(self.cluster.servers):
            scope = VariableDeviceChooser(servers).scope()
        else:
            scope = self.strategy.scope() if self.is_mirrored else tf.device(self.devices[0])
        with scope:
            yield

    def copy_on(self, variable: tf.Variable, place: int) -> tf.Variable:
        """The copy of a variable that `devices[place]` reads."""
        return self.strategy.experimental_local_results(variable)[place * self.is_mirrored]

    def on_each_copy(self, function: Callable, items: Sequence[Any], *shared: Any) -> tuple:
        """Runs `function` beside each local copy of the weights, with that copy's item."""
        own = self.strategy.experimental_distribute_values_from_function(
            lambda context: items[context.replica_id_in_sync_group % len(items)]
        )
        return self.strategy.experimental_local_results(self.strategy.run(function, (own, *shared)))

    def share_from_leader(self, variables: Sequence[tf.Variable]) -> None:
        """Gives every worker the leader's values, so that no other needs the model directory."""

        def share() -> None:
            context = tf.distribute.get_replica_context()
            is_first = tf.equal(context.replica_id_in_sync_group, 0)
            for variable in variables:
                own = variable * tf.cast(is_first, variable.dtype)
                variable.assign(context.all_reduce("SUM", own))

        if self.cluster.share[1] > 1:
            tf.function(lambda: self.strategy.run(share), autograph=False)()


def local_devices(worker_gpu: int | None, names: Sequence[str]) -> list[str]:
    """The named devices; or so many GPUs, by default all; or else the CPU. Call it first of all."""
    gpus = tf.config.get_visible_devices("GPU")
    if names:
        chosen = _named(
            [name.upper().removeprefix("/").removeprefix("DEVICE:") for name in names], gpus
        )
    else:
        chosen = _counted(worker_gpu, gpus)
    used = [gpus[int(name[4:])] for name in chosen if name.startswith("GPU")]
    with contextlib.suppress(RuntimeError):  # TensorFlow has started, and keeps its numbering.
        tf.config.set_visible_devices(used, "GPU")
        chosen = [f"GPU:{i}" for i in range(len(used))] or chosen
    return chosen


def _counted(worker_gpu: int | None, gpus: list) -> list[str]:
    if worker_gpu == 1 and not gpus:  # T2T's default.
        _log.warning("--worker_gpu=1, but TensorFlow finds no GPU. The CPU will do the work.")
    elif (worker_gpu or 0) > len(gpus):
        raise UserError(
            f"--worker_gpu={worker_gpu}, but TensorFlow finds {len(gpus)}. Lower it, or install "
            "the cuda extra."
        )
    return [f"GPU:{i}" for i in range(len(gpus))][:worker_gpu] or ["CPU:0"]


def _named(names: list[str], gpus: list) -> list[str]:
    """The CPU is cut into as many logical devices as are named."""
    wanted = [tf.config.LogicalDeviceConfiguration()] * sum(n.startswith("CPU") for n in names)
    processor = tf.config.list_physical_devices("CPU")[0]
    if len(wanted) > 1:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started, with what it has.
            tf.config.set_logical_device_configuration(processor, wanted)
    count = len(tf.config.get_logical_device_configuration(processor) or [processor])
    known = [f"CPU:{i}" for i in range(count)] + [f"GPU:{i}" for i in range(len(gpus))]
    for name in names:
        if name not in known:
            raise UnknownNameError("device", name, known)
        if names.count(name) > 1 or name[:3] != names[0][:3]:
            raise UserError(f"--devices has {name} twice, or beside another kind. Drop it.")
    return names


def on_one_host(devices: Sequence[str], has_experts: bool) -> Placement:
    """Several devices each get a copy of a dense model, or some of the experts."""
    if len(devices) == 1:
        return Placement(devices)
    if has_experts:
        return Placement(devices, expert_devices=devices)
    is_cpu = devices[0].startswith("CPU")  # The default, NCCL, is for GPUs.
    summing = tf.distribute.ReductionToOneDevice() if is_cpu else None
    return Placement(devices, tf.distribute.MirroredStrategy(list(devices), summing))


def in_step_with(cluster: Cluster, devices: Sequence[str]) -> Placement:
    """Synchronous workers. It returns when all have called it, before any other operation."""
    assert cluster.own is not None
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.jobs()),
        task_type=cluster.own.job,
        task_id=cluster.own.number,
        num_accelerators={"GPU": sum(device.startswith("GPU") for device in devices)},
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    where = Placement(strategy.extended.worker_devices, strategy, cluster=cluster)
    with where.making_weights():
        where.share_from_leader([tf.Variable(0.0)])  # This tries every connection.
    return where


def over_servers(cluster: Cluster) -> Placement:
    """For the leader of parameter servers and workers, which `serve` it."""
    assert cluster.own is not None
    # With streams, one thread's call can overtake the making of its arguments by another's.
    os.environ["TF_ENABLE_EAGER_CLIENT_STREAMING_ENQUEUE"] = "False"
    spec, own = tf.train.ClusterSpec(cluster.jobs()), cluster.own
    tf.config.experimental_connect_to_cluster(spec, own.job, own.number, "grpc", False)
    return Placement(cluster=cluster)


def serve(cluster: Cluster) -> tf.distribute.Server:
    """Lends this process's devices to the leader."""
    assert cluster.own is not None
    return tf.distribute.Server(cluster.jobs(), cluster.own.job, cluster.own.number, "grpc")
