"""Applies any layer over extra outer axes."""

from typing import Any, Self

import keras
import tensorflow as tf

__all__ = ["SquashedOuterWrapper"]


@keras.saving.register_keras_serializable("t2t_lite")
class SquashedOuterWrapper(keras.layers.Layer):
    """Merges all axes but the last `inner_rank` into one, applies `wrapped`, and restores them.

    With `inner_rank=3`, a layer for images sees `[batch, time, height, width, depth]` as
    `[batch * time, height, width, depth]`. It may change the inner shape. The weights and losses
    are the wrapped layer's.
    """

    def __init__(self, wrapped: keras.layers.Layer, inner_rank: int, **options: Any) -> None:
        if hasattr(wrapped, "get_initial_state"):
            raise ValueError(
                f"{type(wrapped).__name__} has a state for each row, so its rows cannot be merged."
            )
        if inner_rank < 0:
            raise ValueError(f"inner_rank must be 0 or more, not {inner_rank}.")
        super().__init__(**options)
        self.wrapped, self.inner_rank = wrapped, inner_rank
        if not self.trainable:
            wrapped.trainable = False

    def build(self, input_shape: Any) -> None:
        if not self.wrapped.built:
            self.wrapped.build((None, *self._split_shape(input_shape)[1]))

    def call(self, x: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        outer, inner = self._split_shape(x.shape)
        sizes = tf.shape(x)
        rows = tf.reshape(
            x, tf.concat([[tf.reduce_prod(sizes[: len(outer)])], sizes[len(outer) :]], 0)
        )
        y = self.wrapped(tf.ensure_shape(rows, [None, *inner]), training=training)
        restored = tf.reshape(y, tf.concat([sizes[: len(outer)], tf.shape(y)[1:]], 0))
        return tf.ensure_shape(restored, [*outer, *y.shape[1:]])

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        outer, inner = self._split_shape(input_shape)
        return (*outer, *self.wrapped.compute_output_shape((None, *inner))[1:])

    def get_config(self) -> dict[str, Any]:
        wrapped = keras.saving.serialize_keras_object(self.wrapped)
        return {**super().get_config(), "wrapped": wrapped, "inner_rank": self.inner_rank}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"wrapped": keras.saving.deserialize_keras_object(config["wrapped"])})

    def _split_shape(self, shape: Any) -> tuple[tuple, tuple]:
        shape = tf.TensorShape(shape)
        if shape.rank is None or shape.rank <= self.inner_rank:
            raise ValueError(f"The input needs a known rank above {self.inner_rank}, not {shape}.")
        cut = shape.rank - self.inner_rank
        return tuple(shape[:cut]), tuple(shape[cut:])
