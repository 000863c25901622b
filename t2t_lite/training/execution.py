"""How a model is trained, as opposed to what is trained."""

import dataclasses

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Execution:
    """None of these is stored, and a resumed run may change them all.

    Attributes:
        precision: What the model computes in.
        xla_compile: Whether XLA compiles the gradient, for batches padded to a few shapes.
        recompute_activations: Whether each layer is run again for its gradient.
        replicas: How many parts of a batch are computed at once. The default fits the machine.
    """

    precision: str = "float32"
    xla_compile: bool = False
    recompute_activations: bool = False
    replicas: int | None = None
