"""Mixture-of-experts layers, which combine a router, a dispatcher and experts."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Layer
from t2t_lite.layers.experts.dispatchers import (
    DistributedSingleDispatcher,
    DistributedSparseDispatcher,
    SparseDispatcher,
    scale_rows,
)
from t2t_lite.layers.experts.gating import Gating
from t2t_lite.layers.experts.parallelism import CURRENT_DEVICE, Parallelism, expert_devices
from t2t_lite.layers.rows import PackedRows, Rows

#: Makes a layer with the given name.
ExpertFactory = Callable[[str], keras.layers.Layer]


class Mixed(NamedTuple):
    """The output of a mixture. In a hierarchy, `[experts]` is `[groups, experts in each]`.

    Attributes:
        output: `[rows, depth]`; or a list of those, if the rows came as a list of shards.
        importance, load: `[experts]`, the gating's measures of each one's use.
        counts: `[experts]`, how many rows each got.
        loss: The gating's loss on importance and load, for the batch as a whole.
        penalty: Its loss that is a sum over rows. Divide that by the number of targets.
        identifiers: For each expert, those of the rows that it got. In a hierarchy, a list of such
            lists.
    """

    output: Any
    importance: tf.Tensor
    load: tf.Tensor
    counts: tf.Tensor
    loss: tf.Tensor
    penalty: tf.Tensor
    identifiers: list


class _Mixture(Layer):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.autocast = False  # Gates stay float32 on their way to a group.


class LocalMixtureOfExperts(_Mixture):
    """A mixture of experts on one device: each row's expert outputs, summed by their gates."""

    def __init__(self, gating: Gating, make_expert: ExpertFactory, name: str = "mixture") -> None:
        super().__init__(name)
        self.gating = gating
        self.experts = [make_expert(f"expert_{i}") for i in range(gating.num_experts)]

    def call(
        self,
        x: tf.Tensor,
        per_example_multiplier: tf.Tensor | None = None,
        identifiers: tf.Tensor | None = None,
    ) -> Mixed:
        """Mixes the rows of `x`.

        Args:
            x: `[rows, depth]`.
            per_example_multiplier: `[rows]`, a factor on each row's gates.
            identifiers: `[rows]`, of any type. The default is the rows' numbers.
        """
        gates, importance, load, penalty = self.gating(x)
        if per_example_multiplier is not None:
            gates, importance = (scale_rows(y, per_example_multiplier) for y in (gates, importance))
        dispatcher = SparseDispatcher(len(self.experts), gates)
        outputs = [f(rows) for f, rows in zip(self.experts, dispatcher.dispatch(x), strict=True)]
        importance = tf.reduce_sum(importance, 0)
        return Mixed(
            dispatcher.combine(outputs),
            importance,
            load,
            dispatcher.part_sizes,
            self.gating.balance_loss(importance, load),
            penalty,
            dispatcher.dispatch(tf.range(tf.shape(x)[0]) if identifiers is None else identifiers),
        )


class DistributedMixtureOfExperts(_Mixture):
    """Expert parallelism: a mixture whose experts are placed on the devices round-robin.

    A flat one has the same weights, under the same names, as a `LocalMixtureOfExperts`.

    Args:
        gating: Chooses among the experts; or, in a hierarchy, among groups of them.
        make_expert: Makes an expert of the given name.
        make_group_gating: If given, what `gating` chooses are local mixtures with such gatings.
        devices: The default is the trainer's or the decoder's.
    """

    def __init__(
        self,
        gating: Gating,
        make_expert: ExpertFactory,
        make_group_gating: Callable[[], Gating] | None = None,
        devices: Sequence[str] | None = None,
        name: str = "mixture",
    ) -> None:
        super().__init__(name)
        self.gating, self._is_flat = gating, make_group_gating is None
        round_robin = itertools.cycle(devices or expert_devices())
        self._expert_devices = Parallelism(list(itertools.islice(round_robin, gating.num_experts)))

        def make(number: int) -> keras.layers.Layer:
            if make_group_gating is None:
                return make_expert(f"expert_{number}")
            return LocalMixtureOfExperts(make_group_gating(), make_expert, f"group_{number}")

        self.experts = self._expert_devices(make, list(range(gating.num_experts)))

    def call(
        self,
        xs: Any,
        data_devices: Sequence[str] | None = None,
        shadow_xs: Any = None,
        identifiers: Any = None,
    ) -> Mixed:
        """Mixes the rows of `xs`.

        Args:
            xs: `[rows, depth]`, or a list of such shards.
            data_devices: Where each shard is gated. The default is the caller's device.
            shadow_xs: Like `xs`; what the experts get, in place of what the gating saw.
            identifiers: Like `xs`, but `[rows]`. The default numbers the rows through all shards.
        """
        inputs = _as_list(xs)
        shards = Parallelism(data_devices or [CURRENT_DEVICE] * len(inputs))
        gates, importance, load, penalty = shards(self.gating, inputs)
        dispatcher, own_gates = self._dispatcher(shards, gates)
        rows = dispatcher.dispatch(inputs if shadow_xs is None else _as_list(shadow_xs))
        names = dispatcher.dispatch(
            _row_numbers(inputs) if identifiers is None else _as_list(identifiers)
        )
        counts, load, penalty = dispatcher.part_sizes, tf.add_n(load), tf.add_n(penalty)
        experts = list(self.experts)
        if self._is_flat:
            outputs = self._expert_devices(
                scale_rows, self._expert_devices(experts, rows), own_gates
            )
            importance = tf.add_n([tf.reduce_sum(each, 0) for each in importance])
        else:
            groups = Mixed(*self._expert_devices(experts, rows, own_gates, identifiers=names))
            outputs, names = groups.output, groups.identifiers
            importance = tf.stack(groups.importance)
            smoothing = load / (tf.cast(counts, tf.float32) + 1e-10)
            counts, load = tf.stack(groups.counts), tf.stack(groups.load) * smoothing[:, None]
            penalty += tf.add_n(groups.penalty)
        output = dispatcher.combine(outputs, multiply_by_gates=False)
        output = output if isinstance(xs, list | tuple) else output[0]
        loss = self.gating.balance_loss(importance, load)
        return Mixed(output, importance, load, counts, loss, penalty, names)

    def _dispatcher(
        self, shards: Parallelism, gates: list[tf.Tensor]
    ) -> tuple[DistributedSparseDispatcher, list[tf.Tensor]]:
        """Returns the dispatcher, and the gates of each expert's rows."""
        if self.gating.k > 1:
            sparse = DistributedSparseDispatcher(shards, self._expert_devices, gates)
            return sparse, sparse.expert_to_gates()
        single = DistributedSingleDispatcher(
            shards, self._expert_devices, shards(tf.argmax, gates, 1)
        )
        return single, single.dispatch(shards(tf.reduce_sum, gates, 1))


class WithSharedExpert(_Mixture):
    """Adds a shared expert, which sees every row, to a mixture (Dai et al., 2024)."""

    def __init__(self, mixture: keras.layers.Layer, make_expert: ExpertFactory) -> None:
        super().__init__("with_shared")
        self.mixture, self.shared = mixture, make_expert("shared")

    def call(self, x: tf.Tensor, identifiers: tf.Tensor | None = None) -> Mixed:
        mixed = self.mixture(x, identifiers=identifiers)
        return mixed._replace(output=mixed.output + self.shared(x))


class ExpertFeedForward(Layer):
    """Runs a mixture on the real tokens. In training it reports the auxiliary losses and load."""

    def __init__(self, mixture: keras.layers.Layer) -> None:
        super().__init__("experts")
        self.mixture = mixture

    def call(self, x: tf.Tensor, rows: Rows, training: bool = False) -> tf.Tensor:
        real = None if rows.is_real is None else PackedRows(rows.is_real[None])
        mixed = self.mixture(real.pack(x[None]) if real else x)
        if training:
            side_outputs.report_losses(mixed.loss, mixed.penalty)
            side_outputs.report_load(self, tf.cast(tf.reshape(mixed.counts, [-1]), tf.float32))
        return real.unpack(mixed.output)[0] if real else mixed.output


def _as_list(shards: Any) -> list[tf.Tensor]:
    return list(shards) if isinstance(shards, list | tuple) else [shards]


def _row_numbers(shards: list[tf.Tensor]) -> list[tf.Tensor]:
    sizes = [tf.shape(shard)[0] for shard in shards]
    return tf.split(tf.range(tf.add_n(sizes)), tf.stack(sizes), num=len(sizes))
