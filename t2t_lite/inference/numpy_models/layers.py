"""Stored weights as NumPy layers, and the interface between a model and the search."""

import copy
from typing import NamedTuple, Protocol, Self

import numpy as np

from t2t_lite.store import checkpoint

MASK_VALUE = np.float32(-1e9)


class Weights:
    """Reads a checkpoint's arrays by name, and checks their shapes.

    As with a path, `weights / "encoder"` reads the names that begin with `encoder/`.
    """

    def __init__(self, arrays: checkpoint.LazyArrays, origin: object) -> None:
        self._arrays, self._origin, self._prefix = arrays, origin, ""
        self._loaded: dict[str, np.ndarray] = {}

    def __truediv__(self, name: str) -> Self:
        inner = copy.copy(self)
        inner._prefix = f"{self._prefix}{name}/"
        return inner

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def read(self, name: str, *shape: int) -> np.ndarray:
        """A weight that is read twice is one array."""
        name = self._prefix + name
        if name not in self._loaded or self._loaded[name].shape != shape:
            array = checkpoint.read_array(self._arrays, name, shape, self._origin)
            self._loaded[name] = array.astype(np.float32, copy=False)
        return self._loaded[name]

    def linear(self, name: str, inputs: int, outputs: int, use_bias: bool) -> "Linear":
        bias = self.read(f"{name}/bias", outputs) if use_bias else None
        return Linear(self.read(f"{name}/kernel", inputs, outputs), bias)

    def check_all_read(self) -> None:
        checkpoint.check_names(self._arrays, self._loaded, self._origin)


class Linear(NamedTuple):
    """A linear layer. An ensemble's kernel, bias and inputs have the members as a first axis."""

    kernel: np.ndarray
    bias: np.ndarray | None = None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        y = x.reshape(*self.kernel.shape[:-2], -1, x.shape[-1]) @ self.kernel
        if self.bias is not None:
            y += self.bias
        return y.reshape(*x.shape[:-1], -1)


class Norm(NamedTuple):
    """LayerNorm, or without a bias RMSNorm."""

    scale: np.ndarray
    bias: np.ndarray | None
    epsilon: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.bias is None:
            return rms_normalize(x, self.epsilon) * self.scale
        return rms_normalize(x - x.mean(-1, keepdims=True), self.epsilon) * self.scale + self.bias


def rms_normalize(x: np.ndarray, epsilon: float = 1e-6) -> np.ndarray:
    return x / np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + epsilon)


def softmax(logits: np.ndarray) -> np.ndarray:
    probs = logits - logits.max(-1, keepdims=True)
    np.exp(probs, out=probs)
    probs /= probs.sum(-1, keepdims=True)
    return probs


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 * np.tanh(0.5 * x) + 0.5  # Unlike exp(-x), this cannot overflow.


def _gelu(x: np.ndarray) -> np.ndarray:
    """NumPy has no erf. This is 7.1.26 of Abramowitz and Stegun, whose error is below 2e-7."""
    t, tail = 1 / (1 + 0.3275911 * 0.5**0.5 * abs(x)), 0
    for coefficient in 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592:
        tail = (tail + coefficient) * t
    return np.maximum(x, 0) - 0.5 * abs(x) * tail * np.exp(-0.5 * x * x)


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "gelu_tanh": lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)),
    "silu": lambda x: x * sigmoid(x),
}


class Decoder(Protocol):
    """The state of decoding a batch. It begins with one beam for each row."""

    def logits(self) -> np.ndarray:
        """The next token's logits, `[rows, beams, vocabulary]`. Call it once for each step."""

    def advance(self, rows: np.ndarray, parents: np.ndarray, ids: np.ndarray) -> None:
        """Keeps these rows. In each, beam k becomes beam `parents[:, k]` and then `ids[:, k]`."""


class NumpyModel(Protocol):
    """A model from text to text. Its ids are `[rows, length]`, padded with 0."""

    def start_decoding(self, inputs: np.ndarray) -> Decoder: ...

    def logits(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """With teacher forcing, `[rows, length, vocabulary]`."""

    def attend(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The cross-attention weights, `[layers, rows, heads, targets, inputs]`."""
