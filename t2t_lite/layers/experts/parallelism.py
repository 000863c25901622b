"""Calls a function on each of several devices, and holds the devices for new experts."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

CURRENT_DEVICE = ""

_expert_devices = contextvars.ContextVar[Sequence[str]]("expert_devices", default=(CURRENT_DEVICE,))


class Parallelism:
    """Calls a function once for each of `devices`, on that device. They may repeat.

        halves = Parallelism(["GPU:0", "GPU:1"])
        ys = halves(tf.multiply, [x0, x1], 2.0)

    Attributes:
        n: The number of devices.
    """

    def __init__(self, devices: Sequence[str]) -> None:
        if isinstance(devices, str) or not devices:
            raise ValueError("Give a list of at least one device.")
        self.devices, self.n = list(devices), len(devices)

    def __call__(self, function: Callable | list[Callable], *args: Any, **kwargs: Any) -> Any:
        """The list of the results; or, if those are tuples, a tuple of lists.

        A list, of functions too, has an item for each device. Anything else goes to all of them.
        """
        results = []
        for i, device in enumerate(self.devices):
            own, *positional = (self._item_for(given, i) for given in (function, *args))
            with tf.device(device):
                results.append(
                    own(*positional, **{k: self._item_for(v, i) for k, v in kwargs.items()})
                )
        if isinstance(results[0], tuple):
            return tuple(map(list, zip(*results, strict=True)))
        return results

    def _item_for(self, given: Any, index: int) -> Any:
        if not isinstance(given, list):
            return given
        if len(given) != self.n:
            raise ValueError(f"A list of {len(given)} cannot be shared among {self.n} devices.")
        return given[index]


@contextlib.contextmanager
def experts_on(devices: Sequence[str]) -> Iterator[None]:
    """Distributed mixtures that are made inside spread over `devices`, unless told otherwise."""
    token = _expert_devices.set(devices or (CURRENT_DEVICE,))
    try:
        yield
    finally:
        _expert_devices.reset(token)


def expert_devices() -> Sequence[str]:
    return _expert_devices.get()
