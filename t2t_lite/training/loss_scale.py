"""Keeps float16's gradients between underflow and overflow."""

__all__: list[str] = []

# The loss is a sum over targets, not a mean, which is a scale of thousands already.
_HIGHEST, _LOWEST = 2.0**8, 2.0**-16
_STEPS_PER_DOUBLING = 1000


class LossScale:
    """The factor on the backward pass: a power of two in float16, and otherwise 1.

    Args:
        precision: What the model computes in.
        value: Where the run had left it.
    """

    def __init__(self, precision: str, value: float = 1.0) -> None:
        self._is_needed = precision == "float16"
        self.value = value if self._is_needed else 1.0

    def lower(self) -> bool:
        """Answers an overflow. False if no lower scale is worth another try."""
        if not self._is_needed or self.value <= _LOWEST:
            return False
        self.value /= 2
        return True

    def note_success(self, step: int) -> None:
        if self._is_needed and (step + 1) % _STEPS_PER_DOUBLING == 0:
            self.value = min(2 * self.value, _HIGHEST)
