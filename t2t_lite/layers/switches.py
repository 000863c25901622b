"""What a caller may tell the layers about how they are being run. No switch changes a formula."""

import contextlib
import contextvars
from collections.abc import Iterator

__all__: list[str] = []


class Switch:
    """Off, except within `with switch.on():`."""

    def __init__(self, name: str) -> None:
        self._state = contextvars.ContextVar(name, default=False)

    def __bool__(self) -> bool:
        return self._state.get()

    @contextlib.contextmanager
    def on(self, is_wanted: bool = True) -> Iterator[None]:
        token = self._state.set(is_wanted)
        try:
            yield
        finally:
            self._state.reset(token)


#: Products have at most a few hundred rows, as in a step of a search.
few_rows = Switch("few_rows")
#: No shape may depend on a tensor's values, because XLA compiles the graph.
fixed_shapes = Switch("fixed_shapes")
#: A layer's activations are computed again for its gradient, in place of being kept.
recomputing = Switch("recomputing")
