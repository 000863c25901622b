"""How a model is trained, as opposed to what is trained."""

import dataclasses
from typing import Self

from t2t_lite import machine

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Execution:
    """None of these is stored, and a resumed run may change them all.

    Attributes:
        precision: What the model computes in.
        xla_compile: Whether XLA compiles the gradient, for batches padded to a few shapes.
        recompute_activations: Whether each layer is run again for its gradient.
        worker_gpu, devices: How many GPUs compute, or which devices.
        replicas: How many parts of a batch are computed at once on one device.
    """

    precision: str = "float32"
    xla_compile: bool = False
    recompute_activations: bool = False
    worker_gpu: int | None = None
    devices: tuple[str, ...] = ()
    replicas: int | None = None

    def resolved(self) -> Self:
        """The same, with a precision in place of `auto`. This starts TensorFlow."""
        return dataclasses.replace(self, precision=machine.resolve_precision(self.precision))
