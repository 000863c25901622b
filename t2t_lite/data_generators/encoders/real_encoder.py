"""Encodes numbers, given as text or arrays, as standardised floats."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t_lite.data_generators.encoders.array_encoder import (
    ArrayEncoder,
    RecordCodec,
    UnreadableError,
)

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_MAY_MARK_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Each has the mark between thousands as its first group.
_GROUPED = [
    re.compile(r"[-+]?\d{1,3}(,)\d{3}(?:,\d{3})*(?:\.\d+)?"),
    re.compile(r"[-+]?\d{1,3}(\.)\d{3}(?:\.\d{3})*,\d+"),
]
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class _RealCodec(RecordCodec):
    def to_record(self, value: Any) -> list[float]:
        """The standardised numbers, for which float32 is precise enough."""
        size, is_sequence = self.encoder.size, self.encoder.is_sequence
        found = np.ravel(numbers_in(value) if isinstance(value, str) else value).astype(float)
        steps, rest = divmod(len(found), size)
        if rest or not steps or (steps > 1 and not is_sequence):
            wanted = f"a multiple of {size}" if is_sequence else size
            raise UnreadableError(
                "wrong_count", f"{value!r:.100} has {len(found)} numbers. Give {wanted}."
            )
        scaled = (found.reshape(-1, size) - self.encoder.mean) / self.encoder.deviation
        if not (np.abs(scaled) < np.finfo(np.float32).max).all():
            raise _no_number(value)
        return scaled.ravel().tolist()

    def from_record(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float32).reshape(-1, self.encoder.size)

    def count_steps(self, stored_lengths: Any) -> Any:
        return stored_lengths // self.encoder.size


class RealEncoder(ArrayEncoder):
    """Encodes numbers as float32 `[steps, size]`, standardised by `mean` and `deviation`.

    A value is a number, an array, or text such as `0.5 -3`.

    Args:
        size: How many numbers a step has.
        is_sequence: Whether a value is several steps. As targets, they are as many as the inputs'.
        mean, deviation: One number, or one for each of `size`.
    """

    modality = "real:default"
    _codec_class = _RealCodec

    def __init__(
        self,
        size: int = 1,
        is_sequence: bool = False,
        mean: float | Sequence[float] = 0.0,
        deviation: float | Sequence[float] = 1.0,
    ) -> None:
        self.size, self.is_sequence = size, is_sequence
        self.mean = np.broadcast_to(np.asarray(mean, float), size).tolist()
        self.deviation = np.broadcast_to(np.asarray(deviation, float), size).tolist()
        self.step_shape, self.vocab_size = (size,), size
        self.length = None if is_sequence else 1

    def values(self, array: Any) -> np.ndarray:
        """The numbers of an encoded array, on their original scale."""
        return np.reshape(array, [-1, self.size]) * self.deviation + self.mean

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """The numbers as text, rounded to the precision of float32: 1e-5 of the deviation."""
        places = np.maximum(5 - np.floor(np.log10(self.deviation)), 0).astype(int)
        return " ".join(
            np.format_float_positional(round(number, count) + 0.0, trim="-")
            for step in self.values(ids).tolist()
            for number, count in zip(step, places.tolist(), strict=True)
        )


def numbers_in(text: str) -> list[float]:
    """Parses `1.5`, `1,5`, `1,250.5`, `1 2` or `[1, 2]`. `1,500` is ambiguous, and is refused."""
    if not text.isascii() and any(unicodedata.category(c) == "No" for c in text):
        raise _no_number(text)  # Powers, indices and the like, which NFKC makes plain digits.
    ungrouped = re.sub(r"(?<=\d)[\xa0\u202f'](?=\d{3}\b)", "", text)
    text = unicodedata.normalize("NFKC", ungrouped).strip().replace("\u2212", "-")
    if _MAY_MARK_THOUSANDS.fullmatch(text):
        raise UnreadableError(
            "ambiguous_number", f"The comma in {text} may mark thousands. Write a point, or none."
        )
    if not _DECIMAL_COMMA.fullmatch(text):
        marks = [match[1] for pattern in _GROUPED if (match := pattern.fullmatch(text))]
        text = text.replace(marks[0], "") if marks else text
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    words = re.sub(r",\s|[;\[\]]", " ", text).split()
    if not words or not all(map(_NUMBER.fullmatch, words)):
        raise _no_number(text)
    found = [float(word) for word in words]
    if not np.isfinite(found).all():
        raise _no_number(text)
    return found


def _no_number(value: object) -> UnreadableError:
    return UnreadableError(
        "not_a_number", f"{value!r:.100} is no finite number. Write numbers as in 0.5 -3."
    )
