"""Gradient buckets: many small gradients travel as one flat vector.

A small model has about a hundred weights. To add, scale and pass on each gradient by itself takes
longer than the arithmetic does.
"""

import math
from collections.abc import Iterable, Mapping

import tensorflow as tf

_MAX_ELEMENTS_TO_JOIN = 1 << 17  # A larger gradient is a bucket of its own, and is never copied.


class Buckets:
    """Groups weights by their device, and biases apart from the rest, for weight decay.

    Attributes:
        first_weights: Each bucket's first weight. A bucket has that one's name and device.
    """

    def __init__(self, weights: Mapping[str, tf.Variable]) -> None:
        self._shapes = {name: tuple(weight.shape) for name, weight in weights.items()}
        groups: dict[object, list[str]] = {}
        for name, weight in weights.items():
            is_small = math.prod(weight.shape) <= _MAX_ELEMENTS_TO_JOIN
            key = (weight.device, name.endswith("bias")) if is_small else name
            groups.setdefault(key, []).append(name)
        self._members = {names[0]: names for names in groups.values()}
        self.first_weights = {bucket: weights[bucket] for bucket in self._members}
        self._bucket_of = {name: names[0] for names in groups.values() for name in names}
        self._starts, self.sizes = dict[str, int](), dict.fromkeys(self._members, 0)
        for name, bucket in self._bucket_of.items():
            self._starts[name] = self.sizes[bucket]
            self.sizes[bucket] += math.prod(self._shapes[name])

    def join(self, bucket: str, tensors: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """One bucket's vector, from tensors that are named and shaped like the weights."""
        return tf.concat([tf.reshape(tensors[name], [-1]) for name in self._members[bucket]], 0)

    def split(self, vectors: Mapping[str, tf.Tensor], names: Iterable[str]) -> dict[str, tf.Tensor]:
        """These weights' parts of the buckets. A name that is no weight's is passed on as it is."""
        parts = {}
        for name in names:
            vector = parts[name] = vectors[self._bucket_of.get(name, name)]
            if name in self._shapes:
                shape = self._shapes[name]
                with tf.device(self.first_weights[self._bucket_of[name]].device):
                    part = tf.slice(vector, [self._starts[name]], [math.prod(shape)])
                    parts[name] = tf.reshape(part, shape)
        return parts
