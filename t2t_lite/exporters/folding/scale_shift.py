"""The per-channel scale and shift that a batch norm applies at inference."""

import logging
from typing import Any, NamedTuple, Self

import numpy as np

_log = logging.getLogger(__name__)


class ScaleShift(NamedTuple):
    """`x * factor + shift`, in float64."""

    factor: np.ndarray
    shift: np.ndarray

    @classmethod
    def from_norm(
        cls, name: str, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float
    ) -> Self:
        scale, bias, mean, variance = (
            np.asarray(x).astype(np.float64) for x in (scale, bias, mean, variance)
        )
        if not scale.any():
            _log.warning("The batch norm %s has a scale of 0, so it ignores its input.", name)
        factor = scale / np.sqrt(variance + epsilon)
        return cls(factor, bias - mean * factor)

    def broadcast(self, axes: int) -> Self:
        """Reshapes for a tensor that has so many axes after its channels."""
        return type(self)(*(x.reshape([-1] + [1] * axes) for x in self))

    def fold_bias(self, old: Any) -> np.ndarray:
        """Returns a layer's bias with the norm folded in. `old` is None if it had no bias."""
        return self.shift if old is None else np.asarray(old) * self.factor + self.shift


def log_counts(folded: int, others: int) -> None:
    _log.info("Batch norms: %d folded, %d made a scale and shift.", folded, others)
