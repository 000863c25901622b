"""The base class of our layers, and stable checkpoint names for the weights of any layer."""

import collections
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import keras

Initializer = Callable[..., Any] | str


class Layer(keras.layers.Layer):
    """A Keras layer that is given its sizes, and creates its weights in `__init__`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self.built = True


@contextlib.contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """Mixed precision: layers created inside compute in `precision`, with float32 weights."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def sublayers(layer: keras.layers.Layer) -> dict[str, keras.layers.Layer]:
    """Returns every layer within `layer` by path, such as `encoder/layer_0/`, and itself as "".

    A path is made of the layers' `name` arguments. Keras numbers unnamed layers across the whole
    process, so they are numbered again here, among their siblings.
    """
    found: dict[int, tuple[str, keras.layers.Layer]] = {}

    def visit(current: keras.layers.Layer, path: str) -> None:
        if id(current) not in found:  # A shared layer keeps its first path.
            found[id(current)] = (path, current)
            # Keras has no public list of a layer's children, nor of the weights that it owns.
            children = current._flatten_layers(include_self=False, recursive=False)  # noqa: SLF001
            for name, child in _numbered((_given_name(child), child) for child in children):
                visit(child, f"{path}{name}/")

    visit(layer, "")
    return dict(found.values())


def named_weights(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """Returns all weights by their checkpoint names, which no Python attribute name affects."""
    found: dict[int, tuple[str, keras.Variable]] = {}
    for path, owner in sublayers(layer).items():
        own = [*owner._trainable_variables, *state_weights(owner)]  # noqa: SLF001
        for name, weight in _numbered(
            (re.sub(r"^variable_\d+$", "variable", w.name), w) for w in own
        ):
            found.setdefault(id(weight), (path + name, weight))
    return dict(found.values())


def state_weights(layer: keras.layers.Layer) -> list[keras.Variable]:
    """Returns the layer's own weights that were created non-trainable, and not frozen later."""
    return list(layer._non_trainable_variables)  # noqa: SLF001


def _given_name(layer: keras.layers.Layer) -> str:
    stem = re.sub(r"_\d+$", "", layer.name)
    is_automatic = stem.replace("_", "") == type(layer).__name__.lower().replace("_", "")
    return stem if is_automatic else layer.name


def _numbered(named: Any) -> Iterator[tuple[str, Any]]:
    """Makes repeated names `dense`, `dense.1`, `dense.2`."""
    seen: collections.Counter[str] = collections.Counter()
    for name, item in named:
        yield (f"{name}.{seen[name]}" if seen[name] else name), item
        seen[name] += 1
