"""`graph_safe`: how a model or modality class declares that it can take the fast paths."""

import weakref
from collections.abc import Collection
from typing import TypeVar

from t2t_lite.layers.base import Layer

__all__ = ["graph_safe"]

_Class = TypeVar("_Class", bound=type)
_declared: weakref.WeakSet[type] = weakref.WeakSet()


def graph_safe(cls: _Class) -> _Class:
    """A class decorator that makes two promises about the methods written in that class.

    They use no Python control flow on tensors, so they are traced without AutoGraph. And the layers
    that they create keep no state between calls, as Keras's `Dropout` and `BatchNormalization` do,
    so every core can run a replica. A subclass inherits each fast path unless it overrides a method
    that the path depends on.
    """
    _declared.add(cls)
    return cls


def is_graph_safe(cls: type, methods: Collection[str] | None = None) -> bool:
    """Returns whether only declared classes define these `methods` of `cls`; by default, any."""
    undeclared = [x for x in cls.__mro__ if x not in _declared and x not in Layer.__mro__]
    if methods is None:
        return not undeclared
    return not any(name in vars(base) for base in undeclared for name in methods)
