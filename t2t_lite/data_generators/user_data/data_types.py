"""Infers whether a side is text, labels, numbers, images or audio, and builds its encoder."""

import collections
import functools
import logging
import math
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from t2t_lite.data_generators.encoders import audio_encoder, image_encoder
from t2t_lite.data_generators.encoders.array_encoder import UnreadableError
from t2t_lite.data_generators.encoders.real_encoder import RealEncoder, numbers_in
from t2t_lite.data_generators.media_problems import modality_of
from t2t_lite.data_generators.sources import columns
from t2t_lite.data_generators.sources.tables import TableFile, open_table
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.user_data.survey import MAX_LABELS, Side
from t2t_lite.errors import UserError

FILE_TYPES = {"image": image_encoder.SUFFIXES, "audio": audio_encoder.SUFFIXES}
TYPES = ("text", "label", "number", *FILE_TYPES)

_FILES_INSPECTED = 300
_MAX_INFERRED_LABELS = 100
_ROWS_PER_INFERRED_LABEL = 20
_CLEAR_MAJORITY = 0.9
_MAX_DEFAULT_IMAGE_SIZE = 64
_MAX_DEFAULT_SAMPLE_RATE = 16000
_GREY_TOLERANCE = 2  # JPEG's rounding.

_log = logging.getLogger(__name__)


@functools.singledispatch
def infer_type(source: Any, feature: str, side: Side) -> str:
    """Returns one of `TYPES` for a feature. A kind of source that knows more registers its own."""
    return (feature == "inputs" and file_type(side)) or "text"


@infer_type.register
def _infer_type_of_column(source: TableFile, feature: str, side: Side) -> str:
    if feature == "inputs":
        return file_type(side) or "text"
    table = open_table(source)
    name = table.name_of(table.selection.targets)
    if table.description == "TMX" or name in columns.TEXT_NAMES:
        return "text"
    if name == "score" and are_numbers(side, share=0.5):
        return "number"
    return infer_type_of_values(side, is_called_label=name in columns.LABEL_NAMES)


def infer_type_of_values(side: Side, is_called_label: bool = False) -> str:
    """`number` for fractions, `label` for a few values that recur, and otherwise `text`."""
    if are_numbers(side) and (np.concatenate(_parse_numbers(side)) % 1).any():
        return "number"
    recur = len(side.counts) <= min(_MAX_INFERRED_LABELS, side.size / _ROWS_PER_INFERRED_LABEL)
    return "label" if len(side.counts) > 1 and (recur or is_called_label) else "text"


def file_type(side: Side) -> str | None:
    """`image` or `audio`, if nearly all values are the names of such files."""
    for name, suffixes in FILE_TYPES.items():
        matches = sum(value.lower().endswith(suffixes) for value in side.sample)
        if matches >= _CLEAR_MAJORITY * len(side.sample):
            return name
    return None


def are_numbers(side: Side, share: float = _CLEAR_MAJORITY) -> bool:
    return len(_parse_numbers(side)) >= share * len(side.sample)


def type_of_encoder(encoder: Any) -> str | None:
    if encoder is None:
        return None
    kind = modality_of(encoder).partition(":")[0]
    return {"symbol": "text", "class_label": "label", "real": "number"}.get(kind, kind)


def describe_encoder(encoder: Any) -> str:
    match type_of_encoder(encoder):
        case "image":
            colour = "grey" if encoder.channels == 1 else "colour"
            return f"{colour} images, brought to {encoder.width} by {encoder.height} pixels"
        case "audio":
            return f"recordings, brought to {encoder.sample_rate:,} Hz"
        case "label":
            return f"labels of {encoder.vocab_size:,} classes"
    return f"numbers, {encoder.size} to an example"


def normalize_label(text: str) -> str:
    """A class name in NFC with single spaces, so that it is the same on every file system."""
    valid = text.encode(errors="replace").decode().replace("\ufeff", "")
    return " ".join(unicodedata.normalize("NFC", valid).split())


def covers_labels(encoder: ClassLabelEncoder, side: Side) -> bool:
    known = encoder.decode_list(range(encoder.vocab_size))
    return set(map(normalize_label, side.counts)) <= set(known)


def build_label_encoder(side: Side) -> ClassLabelEncoder:
    names = sorted(set(map(normalize_label, side.counts)))
    if not 1 < len(names) <= MAX_LABELS:
        raise UserError(
            f"There {'is one class' if len(names) == 1 else 'are too many classes'}, such as "
            f"{names[0]!r:.60}. Give from 2 to {MAX_LABELS:,}."
        )
    by_folded_name: dict[str, str] = {}
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (twin := by_folded_name.setdefault(folded, name)) != name:
            _log.warning(
                "%r and %r are two classes. If they are one, spell them alike.", twin, name
            )
    return ClassLabelEncoder(names)


def build_number_encoder(side: Side) -> RealEncoder:
    """An encoder that standardises by the sample's mean and standard deviation."""
    rows = _parse_numbers(side)
    if not rows:
        numbers_in(side.sample[0])  # Raises, with the cause.
    size = collections.Counter(map(len, rows)).most_common(1)[0][0]
    table = np.array([row for row in rows if len(row) == size])
    deviation = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
    return RealEncoder(size, False, table.mean(axis=0).tolist(), deviation.tolist())


def build_image_encoder(files: list[Any], image_size: int | None) -> image_encoder.ImageEncoder:
    """An encoder with the images' median aspect ratio, and one channel if all are grey."""

    def measure(file: Any) -> tuple[int, int, bool]:
        pixels = np.atleast_3d(np.asarray(next(image_encoder.read_frames(file, 32))))
        return *image_encoder.upright_size(file), np.ptp(pixels, 2).max() <= _GREY_TOLERANCE

    heights, widths, are_grey = zip(*_measure_some(files, measure), strict=True)
    sides = np.median(heights), np.median(widths)
    scale = (image_size or min(max(sides), _MAX_DEFAULT_IMAGE_SIZE)) / max(sides)
    height, width = (max(round(side * scale), 1) for side in sides)
    return image_encoder.ImageEncoder(height, width, 1 if all(are_grey) else 3)


def build_audio_encoder(files: list[Any], sample_rate: int | None) -> audio_encoder.AudioEncoder:
    """An encoder at the commonest sample rate, or at 16 kHz if that is lower."""

    def measure(file: Any) -> int:
        with audio_encoder.opened_recording(file) as (recording, _):
            return recording.samplerate

    commonest = collections.Counter(_measure_some(files, measure)).most_common(1)[0][0]
    default = min(max(math.ceil(commonest / 100) * 100, 1000), _MAX_DEFAULT_SAMPLE_RATE)
    return audio_encoder.AudioEncoder(sample_rate or default)


def _parse_numbers(side: Side) -> list[list[float]]:
    rows = []
    for value in side.sample:
        try:
            rows.append(numbers_in(value))
        except UnreadableError:
            continue
    return rows


def _measure_some(files: list[Any], measure: Callable[[Any], Any]) -> list[Any]:
    """Measures some of the files. Broken ones are skipped here, and reported when encoded."""
    found, errors = [], []
    for file in files[:: math.ceil(len(files) / _FILES_INSPECTED)]:
        try:
            found.append(measure(file))
        except UnreadableError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found
