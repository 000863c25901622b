"""One reading of a user's files: how much they hold, and what kind of data each side is."""

import collections
import dataclasses
import hashlib
import itertools
import logging
import math
import random
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t_lite.data_generators import media_problems
from t2t_lite.data_generators.encoders import audio_encoder, image_encoder
from t2t_lite.data_generators.encoders.array_encoder import UnreadableError
from t2t_lite.data_generators.encoders.real_encoder import RealEncoder, numbers_in
from t2t_lite.data_generators.sources.drop_log import DropLog, summary
from t2t_lite.data_generators.sources.pairs import PairSource, notice_other_kinds
from t2t_lite.data_generators.sources.plain_text import is_pipe
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.errors import UserError

__all__: list[str] = []

FILE_TYPES = {"image": image_encoder.SUFFIXES, "audio": audio_encoder.SUFFIXES}
TYPES = ("text", "label", "number", *FILE_TYPES)

_SAMPLED = 1000
_FILES_INSPECTED = 300
_PAIRS_AT_ONCE = 64
_LONGEST_LABEL = 1000
_MOST_LABELS = 100_000
_MOST_GUESSED_LABELS = 100
_ROWS_PER_GUESSED_LABEL = 20
_CLEAR_MAJORITY = 0.9
_USUAL_LONGEST_SIDE = 64
_HIGHEST_USUAL_RATE = 16000
_GREY_TOLERANCE = 2  # JPEG's rounding.

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Side:
    """The inputs or the targets of a source.

    Attributes:
        sample: Some of the values, each as likely as any other.
        counts: How often each distinct text occurs, until there are too many to be labels.
    """

    sample: list[Any] = dataclasses.field(default_factory=list)
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    text_bytes: int = 0
    seen: int = 0
    _random: random.Random = dataclasses.field(default_factory=lambda: random.Random(0))

    def extend(self, values: Sequence[Any]) -> None:
        for self.seen, value in enumerate(values, self.seen + 1):  # noqa: B020
            if self.seen <= _SAMPLED:
                self.sample.append(value)
            elif (slot := self._random.random() * self.seen) < _SAMPLED:
                self.sample[int(slot)] = value
        texts = [value for value in values if isinstance(value, str)]
        self.text_bytes += len("".join(texts).encode(errors="replace"))
        if len(self.counts) <= _MOST_LABELS:
            self.counts.update(text[:_LONGEST_LABEL] for text in texts)

    def type_of_files(self) -> str | None:
        """`image` or `audio`, if nearly all values are names of such files."""
        for name, suffixes in FILE_TYPES.items():
            named = sum(value.lower().endswith(suffixes) for value in self.sample)
            if named >= _CLEAR_MAJORITY * len(self.sample):
                return name
        return None

    def are_numbers(self, share: float = _CLEAR_MAJORITY) -> bool:
        return len(self._numbers()) >= share * len(self.sample)

    def has_only(self, labels: ClassLabelEncoder) -> bool:
        return set(map(label, self.counts)) <= {*labels.decode_list(range(labels.vocab_size))}

    def type_of_column(self, is_called_label: bool = False) -> str:
        """`number` for fractions, `label` for a few values that recur, and else `text`."""
        if self.are_numbers() and (np.concatenate(self._numbers()) % 1).any():
            return "number"
        recur = len(self.counts) <= min(_MOST_GUESSED_LABELS, self.seen / _ROWS_PER_GUESSED_LABEL)
        return "label" if len(self.counts) > 1 and (recur or is_called_label) else "text"

    def labels(self) -> ClassLabelEncoder:
        names = {label(text) for text in self.counts}
        if not 1 < len(names) <= _MOST_LABELS:
            raise UserError(
                f"There {'is one class' if len(names) == 1 else 'are too many classes'}, such as "
                f"{min(names)!r:.60}. Give from 2 to {_MOST_LABELS:,}."
            )
        plainest: dict[str, str] = {}
        for name in sorted(names):
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (twin := plainest.setdefault(plain, name)) != name:
                _log.warning(
                    "%r and %r are two classes. If they are one, spell them alike.", twin, name
                )
        return ClassLabelEncoder(sorted(names))

    def numbers(self) -> RealEncoder:
        """Scaled by the sample's mean and deviation."""
        rows = self._numbers()
        if not rows:
            numbers_in(self.sample[0])  # Raises, with the cause.
        size = collections.Counter(map(len, rows)).most_common(1)[0][0]
        table = np.array([row for row in rows if len(row) == size])
        deviation = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
        return RealEncoder(size, False, table.mean(axis=0).tolist(), deviation.tolist())

    def images(self, files: list[Any], longest_side: int | None) -> image_encoder.ImageEncoder:
        """Of the median shape, and grey if all are."""

        def look(file: Any) -> tuple[int, int, bool]:
            pixels = np.atleast_3d(np.asarray(next(image_encoder.read_frames(file, 32))))
            return *image_encoder.upright_size(file), np.ptp(pixels, 2).max() <= _GREY_TOLERANCE

        heights, widths, are_grey = zip(*_inspected(files, look), strict=True)
        sides = np.median(heights), np.median(widths)
        scale = (longest_side or min(max(sides), _USUAL_LONGEST_SIDE)) / max(sides)
        height, width = (max(round(side * scale), 1) for side in sides)
        return image_encoder.ImageEncoder(height, width, 1 if all(are_grey) else 3)

    def recordings(self, files: list[Any], rate: int | None) -> audio_encoder.AudioEncoder:
        """At the commonest sample rate, or at 16 kHz if that is less."""

        def look(file: Any) -> int:
            with audio_encoder.opened_recording(file) as (recording, _):
                return recording.samplerate

        commonest = collections.Counter(_inspected(files, look)).most_common(1)[0][0]
        usual = min(max(math.ceil(commonest / 100) * 100, 1000), _HIGHEST_USUAL_RATE)
        return audio_encoder.AudioEncoder(rate or usual)

    def _numbers(self) -> list[list[float]]:
        rows = []
        for value in self.sample:
            try:
                rows.append(numbers_in(value))
            except UnreadableError:
                continue
        return rows


@dataclasses.dataclass
class Survey:
    pairs: int
    digest: str
    sides: dict[str, Side]


def label(text: str) -> str:
    """A class's name, the same however a system has spelt its accents and spaces."""
    plain = text.encode(errors="replace").decode().replace("\ufeff", "")
    return " ".join(unicodedata.normalize("NFC", plain).split())


def survey(source: PairSource) -> Survey:
    """Reads the files through once, so that their faults come out before anything is written."""
    for path in filter(is_pipe, source.paths):
        raise UserError(f"{path} is a pipe, and datagen reads it several times. Give a file.")
    notice_other_kinds(source)
    account, digest, sides = DropLog(), hashlib.sha256(), {"inputs": Side(), "targets": Side()}
    kept = account.keep(source)
    while some := list(itertools.islice(kept, _PAIRS_AT_ONCE)):
        lines, inputs, targets, *_ = zip(*some, strict=True)
        sides["inputs"].extend(inputs)
        sides["targets"].extend(targets)
        given = [x if isinstance(x, str) else media_problems.digest(x, None) for x in inputs]
        digest.update(ascii((lines, given, targets)).encode())
    if not account.kept:
        raise UserError(
            f"There is no usable pair in {' and '.join(map(str, source.paths))}: "
            f"{summary(account.to_json())}. Check that the files hold data on both sides."
        )
    digest.update(repr(sorted(account.dropped.items())).encode())
    return Survey(account.kept, digest.hexdigest(), sides)


def _inspected(files: list[Any], look: Any) -> list[Any]:
    """What `look` finds in some of the files. Datagen will name any that are broken."""
    found, errors = [], []
    for file in files[:: math.ceil(len(files) / _FILES_INSPECTED)]:
        try:
            found.append(look(file))
        except UnreadableError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found
