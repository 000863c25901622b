"""Dispatchers, which send tokens (rows) to their experts and combine the results."""

import tensorflow as tf

from t2t_lite.layers.experts.parallelism import Parallelism


class SparseDispatcher:
    """Gives each expert the rows for which its gate is positive, in their order. There may be none.

        gates [[.7 .3  0]      dispatch [a b]   ->   [a] [a b] []
               [ 0  1  0]]     combine  [p] [q r] []   ->   [.7p+.3q  r]

    Args:
        gates: `[rows, num_experts]`.

    Attributes:
        part_sizes: `[num_experts]`, the number of rows that each expert gets.
    """

    def __init__(self, num_experts: int, gates: tf.Tensor) -> None:
        by_expert = tf.transpose(tf.ensure_shape(gates, [None, num_experts]))
        is_routed = ~(by_expert <= 0)  # A NaN must reach the loss, and not drop its row.
        pairs = tf.cast(tf.where(is_routed), tf.int32)
        self.part_sizes = tf.math.count_nonzero(is_routed, 1, dtype=tf.int32)
        self._num_experts, self._row_count = num_experts, tf.shape(by_expert)[1]
        self._rows, self._gates = pairs[:, 1], tf.gather_nd(by_expert, pairs)

    def dispatch(self, x: tf.Tensor) -> list[tf.Tensor]:
        """Each expert's rows of `x`, `[rows, ...]` of any type."""
        return self._split(tf.gather(x, self._rows))

    def combine(self, expert_out: list[tf.Tensor], multiply_by_gates: bool = True) -> tf.Tensor:
        """Sums the experts' outputs for each row."""
        joined = tf.concat(expert_out, 0)
        if multiply_by_gates:
            joined = scale_rows(joined, self._gates)
        return tf.math.unsorted_segment_sum(joined, self._rows, self._row_count)

    def expert_to_gates(self) -> list[tf.Tensor]:
        """For each expert, the gates of its rows."""
        return self._split(self._gates)

    def expert_to_batch_indices(self) -> list[tf.Tensor]:
        """For each expert, which rows it gets."""
        return self._split(self._rows)

    def _split(self, joined: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(joined, self.part_sizes, num=self._num_experts)
        for part in parts:
            part.set_shape([None, *joined.shape[1:]])
        return parts


class DistributedSparseDispatcher:
    """A `SparseDispatcher` from several shards of rows, to experts on devices of their own.

    An expert's rows come in the order of the shards.

    Args:
        data_parallelism: A device for each shard.
        expert_parallelism: A device for each expert.
        gates: For each shard, `[rows, experts]`.
    """

    def __init__(
        self, data_parallelism: Parallelism, expert_parallelism: Parallelism, gates: list[tf.Tensor]
    ) -> None:
        self._shards, self._experts = data_parallelism, expert_parallelism
        self._local = data_parallelism(SparseDispatcher, expert_parallelism.n, list(gates))

    @property
    def part_sizes(self) -> tf.Tensor:
        """`[experts]`, the rows that each gets from all shards."""
        return tf.add_n([local.part_sizes for local in self._local])

    def dispatch(self, xs: list[tf.Tensor]) -> list[tf.Tensor]:
        """Maps a tensor for each shard to one for each expert."""
        return self._concat(self._shards(SparseDispatcher.dispatch, self._local, list(xs)))

    def combine(
        self, expert_out: list[tf.Tensor], multiply_by_gates: bool = True
    ) -> list[tf.Tensor]:
        """Maps a tensor for each expert to one for each shard."""
        sizes = tf.unstack(
            tf.stack([local.part_sizes for local in self._local], 1), self._experts.n
        )
        parts = self._experts(tf.split, list(expert_out), sizes, num=self._shards.n)
        combine = SparseDispatcher.combine
        return self._shards(combine, self._local, _transpose(parts), multiply_by_gates)

    def expert_to_gates(self) -> list[tf.Tensor]:
        """For each expert, the gates of its rows."""
        return self._concat(self._shards(SparseDispatcher.expert_to_gates, self._local))

    def _concat(self, by_shard: list[list[tf.Tensor]]) -> list[tf.Tensor]:
        return self._experts(tf.concat, _transpose(by_shard), 0)


class DistributedSingleDispatcher(DistributedSparseDispatcher):
    """Sends each row to one expert, so that `combine` exactly undoes `dispatch`.

    Args:
        data_parallelism, expert_parallelism: A device for each shard, and for each expert.
        gates: For each shard, `[rows]`: the number of each row's expert.
    """

    def __init__(
        self, data_parallelism: Parallelism, expert_parallelism: Parallelism, gates: list[tf.Tensor]
    ) -> None:
        one_hot = data_parallelism(tf.one_hot, list(gates), expert_parallelism.n)
        super().__init__(data_parallelism, expert_parallelism, one_hot)

    def combine(
        self, expert_out: list[tf.Tensor], multiply_by_gates: bool = True
    ) -> list[tf.Tensor]:
        """Every gate is 1."""
        return super().combine(expert_out, multiply_by_gates=False)


def scale_rows(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """`x` `[rows, ...]` times `weights` `[rows]`."""
    return x * tf.reshape(tf.cast(weights, x.dtype), [-1] + [1] * (x.shape.rank - 1))


def _transpose(lists: list[list[tf.Tensor]]) -> list[list[tf.Tensor]]:
    return list(map(list, zip(*lists, strict=True)))
