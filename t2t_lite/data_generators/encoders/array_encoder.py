"""The base class of the encoders of images, recordings and numbers."""

import base64
import binascii
import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from t2t_lite.errors import UserError


class UnreadableError(UserError):
    """A value cannot be encoded. Datagen drops its sample, records `reason`, and continues."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class RecordCodec:
    """Converts an `ArrayEncoder`'s values to a feature of `tf.train.Example`, and back."""

    def __init__(self, encoder: Any) -> None:
        self.encoder = encoder

    def to_record(self, value: Any) -> list[Any]:
        """The list of bytes or floats that datagen stores for a value."""
        raise NotImplementedError

    def from_record(self, stored: np.ndarray) -> np.ndarray:
        """The array that a stored list holds."""
        raise NotImplementedError

    def count_steps(self, stored_lengths: Any) -> Any:
        """The lengths of the arrays that stored lists of these lengths hold."""
        return stored_lengths

    def resize(self, array: np.ndarray) -> np.ndarray:
        """Brings an array to the shape that the model takes. This follows any augmentation."""
        return array

    def target_encoder(self) -> "ArrayEncoder":
        """The encoder to use when these values are the model's targets."""
        return self.encoder


class ArrayEncoder:
    """Encodes a value as an array `[length, *step_shape]`, as text is encoded as ids `[length]`."""

    #: The registered name of its default modality.
    modality: str
    step_shape: tuple[int, ...]
    dtype = "float32"
    #: The length of every example, if they all have the same.
    length: int | None = None
    vocab_size = 0
    _codec_class: type[RecordCodec]

    @property
    def codec(self) -> RecordCodec:
        """How the toolkit stores this encoder's values in records."""
        return self._codec_class(self)

    def encode(self, s: Any) -> np.ndarray:
        """The model's input for a value. It equals what the model would get through datagen."""
        codec = self.codec
        return codec.resize(codec.from_record(np.array(codec.to_record(s), object)))

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """A model's output as a line of text."""
        raise NotImplementedError


def locate_file(name: str, *listed_in: str | os.PathLike[str]) -> str:
    """The path of a file, looked for beside the files that list it, then in the working folder."""
    names = dict.fromkeys([name, name.replace("\\", "/")])  # The latter if Windows wrote it.
    folders = dict.fromkeys([*(Path(file).expanduser().parent for file in listed_in), Path()])
    places = (str(folder / each) for folder in folders for each in names)
    return next(filter(os.path.isfile, places), name)


def open_value(value: bytes | str | os.PathLike[str]) -> tuple[BinaryIO, str]:
    """Opens a file given as bytes, a path or a `data:` URL. Also returns a name for messages."""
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
