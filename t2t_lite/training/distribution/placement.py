"""Device placement: which devices compute, and which hold the weights."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from t2t_lite import machine
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.layers.experts.parallelism import CURRENT_DEVICE

__all__ = ["VariableDeviceChooser"]

_log = logging.getLogger(__name__)


class VariableDeviceChooser:
    """Places new variables on the parameter servers, round-robin. With none, on `placement`."""

    def __init__(
        self, num_parameter_servers: int = 0, ps_device: str = "/job:ps", placement: str = "CPU:0"
    ) -> None:
        servers = [f"{ps_device}/task:{i}/{placement}" for i in range(num_parameter_servers)]
        self._devices = itertools.cycle(servers or [f"/{placement}"])

    def __call__(self, op: object = None) -> str:
        """The next device. `op`, which TensorFlow 1 passed, is ignored."""
        return next(self._devices)

    def scope(self) -> contextlib.AbstractContextManager:
        """Inside, each variable is made on the next device."""

        def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
            with tf.device(self()):
                return make(**arguments)

        return tf.variable_creator_scope(create)


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a process computes. The default is one copy of the weights, on the current device.

    Attributes:
        devices: This process's devices, over which each batch is split.
        strategy: Mirrors the weights and sums the gradients. TensorFlow's default one does neither.
        expert_devices: The devices over which experts are sharded, instead of mirrored.
        rank, world_size: This process's index among the synchronous workers, and their number.
        parameter_servers: How many parameter servers hold the weights.
    """

    devices: Sequence[str] = (CURRENT_DEVICE,)
    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    expert_devices: Sequence[str] = ()
    rank: int = 0
    world_size: int = 1
    parameter_servers: int = 0

    @property
    def is_mirrored(self) -> bool:
        return self.strategy.num_replicas_in_sync > 1

    @property
    def is_one_cpu(self) -> bool:
        """Whether this process computes alone, and on its processor."""
        is_alone = len(self.devices) == self.world_size == 1 and not self.parameter_servers
        if self.devices[0] == CURRENT_DEVICE:
            return is_alone and not tf.config.get_visible_devices("GPU")
        return is_alone and "CPU" in self.devices[0]

    @property
    def copies(self) -> int:
        """How many copies of the weights this process has."""
        return len(self.devices) if self.is_mirrored else 1

    def variable_scope(self) -> contextlib.AbstractContextManager:
        """The scope in which to build the model."""
        if self.parameter_servers:
            return VariableDeviceChooser(self.parameter_servers).scope()
        return self.strategy.scope() if self.is_mirrored else tf.device(self.devices[0])

    def copy_on(self, variable: tf.Variable, index: int) -> tf.Variable:
        """The copy of a variable that `devices[index]` reads."""
        return self.strategy.experimental_local_results(variable)[index * self.is_mirrored]

    def run_on_each_copy(self, function: Callable, items: Sequence[Any], *shared: Any) -> tuple:
        """Runs `function` beside each local copy of the weights, with that copy's item."""
        own = self.strategy.experimental_distribute_values_from_function(
            lambda context: items[context.replica_id_in_sync_group % len(items)]
        )
        return self.strategy.experimental_local_results(self.strategy.run(function, (own, *shared)))

    def broadcast(self, variables: Sequence[tf.Variable]) -> None:
        """Gives every worker the chief's values, so that no other needs the model directory."""

        def copy() -> None:
            context = tf.distribute.get_replica_context()
            is_first = tf.equal(context.replica_id_in_sync_group, 0)
            for variable in variables:
                own = variable * tf.cast(is_first, variable.dtype)
                variable.assign(context.all_reduce("SUM", own))

        if self.world_size > 1:
            tf.function(lambda: self.strategy.run(copy), autograph=False)()


def local_devices(worker_gpu: int | None, names: Sequence[str]) -> list[str]:
    """The named devices, or `worker_gpu` GPUs, or the CPU. Call it before any TensorFlow op."""
    gpus = tf.config.get_visible_devices("GPU")
    if names:
        chosen = _named_devices(
            [name.upper().removeprefix("/").removeprefix("DEVICE:") for name in names], gpus
        )
    else:
        chosen = _first_gpus(worker_gpu, gpus)
    used = [gpus[int(name[4:])] for name in chosen if name.startswith("GPU")]
    with contextlib.suppress(RuntimeError):  # TensorFlow has started, and keeps its numbering.
        tf.config.set_visible_devices(used, "GPU")
        chosen = [f"GPU:{i}" for i in range(len(used))] or chosen
    return chosen


def _first_gpus(worker_gpu: int | None, gpus: list) -> list[str]:
    if worker_gpu == 1 and not gpus:  # T2T's default.
        _log.warning("--worker_gpu=1, but TensorFlow finds no GPU. The CPU will do the work.")
    elif (worker_gpu or 0) > len(gpus):
        advice = "Lower it." if gpus else f"Drop it. {machine.gpu_advice()}"
        raise UserError(f"--worker_gpu={worker_gpu}, but TensorFlow finds {len(gpus)}. {advice}")
    return [f"GPU:{i}" for i in range(len(gpus))][:worker_gpu] or ["CPU:0"]


def _named_devices(names: list[str], gpus: list) -> list[str]:
    """The CPU is split into as many logical devices as are named."""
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


def single_host(devices: Sequence[str], has_experts: bool) -> Placement:
    """Mirrors a dense model over the devices, and shards experts over them."""
    if len(devices) == 1:
        return Placement(devices)
    if has_experts:
        return Placement(devices, expert_devices=devices)
    is_cpu = devices[0].startswith("CPU")  # The default, NCCL, is for GPUs.
    reduction = tf.distribute.ReductionToOneDevice() if is_cpu else None
    return Placement(devices, tf.distribute.MirroredStrategy(list(devices), reduction))
