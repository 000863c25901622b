"""What the encoders of images, recordings and numbers have in common."""

import base64
import binascii
import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from t2t_lite.errors import UserError

__all__: list[str] = []


class UnreadableError(UserError):
    """One value that cannot be used. Datagen drops its sample, under `reason`, and goes on."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ArrayEncoder:
    """Makes a value into an array `[length, *step_shape]`, as text is made into ids `[length]`."""

    #: The registered name of its usual modality.
    modality: str
    step_shape: tuple[int, ...]
    dtype = "float32"
    #: The length of every example, if they all have the same.
    length: int | None = None
    vocab_size = 0
    #: How many tokens of text take as much memory in a model as one step does.
    _tokens_per_step = 1

    def _to_record(self, value: Any) -> list[Any]:
        """What datagen stores for a value: a list of bytes or of floats."""
        raise NotImplementedError

    def _from_record(self, stored: np.ndarray) -> np.ndarray:
        """The array that such a list stands for."""
        raise NotImplementedError

    def _lengths(self, stored_lengths: np.ndarray) -> np.ndarray:
        """How many steps lists of these lengths stand for."""
        return stored_lengths

    def _fitted(self, array: np.ndarray) -> np.ndarray:
        """The last change before the model, which follows any augmentation."""
        return array

    def encode(self, s: Any) -> np.ndarray:
        """What the model gets for a value: just what it would get by way of datagen."""
        return self._fitted(self._from_record(np.array(self._to_record(s), object)))

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """A model's output as a line of text."""
        raise NotImplementedError

    def _as_target(self) -> "ArrayEncoder":
        """The encoder to use where a model is to write such values."""
        return self


def located(name: str, *listed_in: str | os.PathLike[str]) -> str:
    """A file is looked for beside the files that may name it, and then in the working folder."""
    names = dict.fromkeys([name, name.replace("\\", "/")])  # The latter if Windows wrote it.
    folders = dict.fromkeys([*(Path(file).expanduser().parent for file in listed_in), Path()])
    places = (str(folder / each) for folder in folders for each in names)
    return next(filter(os.path.isfile, places), name)


def opened(value: bytes | str | os.PathLike[str]) -> tuple[BinaryIO, str]:
    """A file given by its content, its path or a `data:` address; and what to call it."""
    if isinstance(value, bytes):
        return io.BytesIO(value), "The content"
    name = os.fspath(value)
    try:
        if name.startswith("data:") and ";base64," in name:
            return io.BytesIO(base64.b64decode(name.partition(",")[2])), "The data address"
        path = Path(name).expanduser()
        if path.exists() and not path.is_file():  # A pipe would never answer.
            raise OSError(0, "it is not a plain file")
        return path.open("rb"), name
    except (OSError, binascii.Error, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise UnreadableError(
            "missing_file", f"Cannot read {name:.200}: {cause}. Check the path."
        ) from None
