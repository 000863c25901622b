"""Execution flags that select between equivalent implementations of the layers."""

import contextlib
import contextvars
from collections.abc import Iterator


class Switch:
    """A context-local flag. It is off, except within `with switch.on():`."""

    def __init__(self, name: str) -> None:
        self._state = contextvars.ContextVar(name, default=False)

    def __bool__(self) -> bool:
        return self._state.get()

    @contextlib.contextmanager
    def on(self, enabled: bool = True) -> Iterator[None]:
        token = self._state.set(enabled)
        try:
            yield
        finally:
            self._state.reset(token)


#: Matrix products have at most a few hundred rows, as in a decoding step.
few_rows = Switch("few_rows")
#: No shape may depend on a tensor's values, because XLA compiles the graph.
fixed_shapes = Switch("fixed_shapes")
#: Gradient checkpointing: a layer's activations are recomputed in the backward pass.
recomputing = Switch("recomputing")
