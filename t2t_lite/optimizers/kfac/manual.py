"""Manual layer registration for K-FAC. It takes precedence over the automatic search.

Call these where the layer computes. With any other optimizer they do nothing.

    kernel = self.direction * self.length / tf.norm(self.direction, axis=0)
    y = tf.matmul(x, kernel)
    manual.register_dense(self.direction, x, y)
"""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.optimizers.kfac.uses import Product

__all__ = [
    "AmbiguousRegistrationError",
    "link",
    "register_dense",
    "register_diagonal",
    "register_embedding",
]


class AmbiguousRegistrationError(UserError):
    """A weight would belong to two blocks."""


@dataclasses.dataclass
class Registrations:
    """All that was registered in one pass. The weights are the caller's own objects."""

    products: list[tuple[Any, Any, Product]] = dataclasses.field(default_factory=list)
    diagonals: list[Any] = dataclasses.field(default_factory=list)
    links: list[tuple[Any, ...]] = dataclasses.field(default_factory=list)


_registrations: contextvars.ContextVar[Registrations] = contextvars.ContextVar("registrations")


@contextlib.contextmanager
def recording() -> Iterator[Registrations]:
    token = _registrations.set(Registrations())
    try:
        yield _registrations.get()
    finally:
        _registrations.reset(token)


def register_dense(kernel: Any, inputs: tf.Tensor, outputs: tf.Tensor, bias: Any = None) -> None:
    """Treats `outputs` as `inputs @ kernel + bias`. Each call adds a use to the kernel's block."""
    if registrations := _registrations.get(None):
        sides = math.prod(kernel.shape[:-1]), kernel.shape[-1]
        rows = tf.reshape(inputs, [-1, sides[0]])
        registrations.products.append((kernel, bias, Product("dense", sides, rows, outputs)))


def register_embedding(table: Any, ids: tf.Tensor, outputs: tf.Tensor) -> None:
    """Treats `outputs` as the rows `ids` of `table`."""
    if registrations := _registrations.get(None):
        sides = table.shape[0], math.prod(table.shape[1:])
        product = Product("embedding", sides, tf.reshape(ids, [-1]), outputs)
        registrations.products.append((table, None, product))


def register_diagonal(*weights: Any) -> None:
    """Gives each weight a diagonal block, however it is used."""
    if registrations := _registrations.get(None):
        registrations.diagonals += weights


def link(kernel: Any, bias: Any = None) -> None:
    """Says that the kernel shares its block with this bias, or with none, and with no other."""
    if registrations := _registrations.get(None):
        registrations.links.append((kernel, bias))
