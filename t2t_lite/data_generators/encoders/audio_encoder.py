"""Encodes audio files as waveforms."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t_lite import extras
from t2t_lite.data_generators.encoders.array_encoder import (
    ArrayEncoder,
    RecordCodec,
    UnreadableError,
    open_value,
)
from t2t_lite.errors import UserError

SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".mp3")
STEPS_PER_SECOND = 25
MOST_SAMPLES = 400_000_000  # Over all channels: more than an hour of stereo at 48 kHz.

_FULL_SCALE = 32768
_UNKNOWN_SIZE = 0x7FFF0000  # Streaming writers put this or more in a WAV header.


class _AudioCodec(RecordCodec):
    def to_record(self, value: Any) -> list[bytes]:
        """Each step as 16-bit integers. The last is padded with silence."""
        samples = value if isinstance(value, np.ndarray) else self._read(value)
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise UserError(f"A recording is {samples.dtype} {samples.shape}. Give floats [time].")
        if not len(samples):
            raise UnreadableError("empty", "The recording has no samples. Record it again.")
        if not np.isfinite(samples).all():
            raise UnreadableError("broken_file", "The recording holds NaN. Save it again.")
        scaled = np.rint(samples * (_FULL_SCALE / max(1.0, np.abs(samples).max())))
        whole = np.minimum(scaled, _FULL_SCALE - 1).astype("<i2")
        (size,) = self.encoder.step_shape
        steps = np.pad(whole, (0, -len(whole) % size)).reshape(-1, size)
        return [step.tobytes() for step in steps]

    def from_record(self, stored: np.ndarray) -> np.ndarray:
        whole = np.frombuffer(b"".join(stored), "<i2").reshape(-1, *self.encoder.step_shape)
        return whole.astype(np.float32) / _FULL_SCALE

    def target_encoder(self) -> ArrayEncoder:
        raise UserError("No modality writes audio, so it can only be an input. Make it the inputs.")

    def _read(self, value: Any) -> np.ndarray:
        wanted = self.encoder.sample_rate
        with opened_recording(value) as (file, name):
            if max(file.channels, wanted / file.samplerate) * file.frames > MOST_SAMPLES:
                raise UnreadableError(
                    "too_large", f"{name} has over {MOST_SAMPLES:,} samples. Cut it into pieces."
                )
            samples, rate = file.read(dtype="float32", always_2d=True).mean(axis=1), file.samplerate
        if rate == wanted:
            return samples
        return _library("soxr").resample(samples, rate, wanted)


class AudioEncoder(ArrayEncoder):
    """Encodes audio as float32 `[steps, samples]`, from -1 to 1. A step is 40 ms, and one token.

    A value is a path, a file's content or a `data:` URL, whose channels are averaged and
    resampled; or an array of floats that has the `sample_rate` already.
    """

    modality = "audio:default"
    _codec_class = _AudioCodec

    def __init__(self, sample_rate: int = 16000) -> None:
        if sample_rate < 1000 or sample_rate % 100:
            raise UserError(
                f"The sample rate is {sample_rate}. Give a multiple of 100 from 1,000, as 16000."
            )
        self.sample_rate = sample_rate
        self.step_shape = (sample_rate // STEPS_PER_SECOND,)


@contextlib.contextmanager
def opened_recording(value: Any) -> Iterator[tuple[Any, str]]:
    """Opens a recording. Any libsndfile error inside the block becomes an `UnreadableError`."""
    library, (content, name) = _library("soundfile"), open_value(value)
    broken = UnreadableError(
        "broken_file", f"{name} is damaged, cut short or no recording. Save it again as WAV."
    )
    try:
        with content, library.SoundFile(content) as file:
            # The library reads what there is of a file that was cut short, and only notes it.
            sizes = re.search(r"data : (\d+) \(should be (\d+)\)", file.extra_info)
            if sizes and int(sizes[2]) + 1 < int(sizes[1]) < _UNKNOWN_SIZE:
                raise broken
            yield file, name
    except (library.SoundFileError, TypeError, ValueError):  # The latter are for headerless files.
        raise broken from None


def _library(name: str) -> Any:
    return extras.require(name, "media", "Reading recordings")
