"""Encodes images as pixel arrays for a model's inputs, or as ids for its targets."""

import base64
import contextlib
import io
import math
import warnings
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
from t2t_lite.special_tokens import NUM_RESERVED_TOKENS

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")
MOST_PIXELS = 128_000_000  # Over all frames of a file.

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
_ORIENTATION = 0x0112


def pillow(module: str = "Image") -> Any:
    return extras.require(f"PIL.{module}", "media", "Reading images")


class _ImageCodec(RecordCodec):
    def to_record(self, value: Any) -> list[bytes]:
        """A PNG of each frame."""
        encoder = self.encoder
        is_several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 4
        min_side = math.ceil(max(encoder.height, encoder.width) / encoder.central_fraction)
        frames = [
            frame
            for item in (value if is_several and encoder.is_sequence else [value])
            for frame in read_frames(item, min_side, encoder.is_sequence)
        ]
        if not frames:
            raise UnreadableError("empty", "The sequence has no image. Give it some.")
        return [_png(self._resize_frame(self._convert(frame))) for frame in frames]

    def from_record(self, stored: np.ndarray) -> np.ndarray:
        frames = [self._convert(pillow().open(io.BytesIO(x), formats=_FORMATS)) for x in stored]
        return as_frames(frames)

    def resize(self, array: np.ndarray) -> np.ndarray:
        if array.shape[1:] == self.encoder.step_shape:
            return array
        return as_frames([self._resize_frame(as_image(x)) for x in array])

    def target_encoder(self) -> ArrayEncoder:
        if self.encoder.is_sequence:
            raise UserError("A sequence of images can only be an input. Make it the inputs.")
        height, width, channels = self.encoder.step_shape
        return PixelEncoder(height, width, channels, self.encoder.central_fraction)

    def _convert(self, image: Any) -> Any:
        mode = "L" if self.encoder.channels == 1 else "RGB"
        return image if image.mode == mode else image.convert(mode)

    def _resize_frame(self, image: Any) -> Any:
        if image.size == (size := (self.encoder.width, self.encoder.height)):
            return image
        x, y = (side * (1 - self.encoder.central_fraction) / 2 for side in image.size)
        box = x, y, image.width - x, image.height - y
        return image.resize(size, pillow().Resampling.BILINEAR, box)


class ImageEncoder(ArrayEncoder):
    """Encodes images as uint8 `[frames, height, width, channels]`.

    A value is a path, a file's content, a `data:` URL or an array of uint8. It is rotated by
    its EXIF orientation, composited on white where it is transparent, and resized.

    Args:
        height, width: In pixels.
        channels: 1 for grey, or 3.
        is_sequence: Whether a value is several frames: a list of images, or an animated file.
            Otherwise there is one frame.
        central_fraction: The centre crop of an image that has another size, as a share of a side.
    """

    modality = "image:default"
    dtype = "uint8"
    vocab_size = 256
    _codec_class = _ImageCodec

    def __init__(
        self,
        height: int,
        width: int,
        channels: int = 3,
        is_sequence: bool = False,
        central_fraction: float = 1.0,
    ) -> None:
        if channels not in (1, 3) or min(height, width) < 1:
            raise UserError(
                f"Images cannot be {height} by {width} with {channels} channels. Give sides above "
                "0, and 1 or 3 channels."
            )
        self.height, self.width, self.channels = height, width, channels
        self.is_sequence, self.central_fraction = is_sequence, central_fraction
        self.step_shape = (height, width, channels)
        self.length = None if is_sequence else 1


class _PixelCodec(RecordCodec):
    def to_record(self, value: Any) -> list[bytes]:
        return self.encoder.images.codec.to_record(value)

    def from_record(self, stored: np.ndarray) -> np.ndarray:
        codec = self.encoder.images.codec
        pixels = codec.resize(codec.from_record(stored))
        return pixels.ravel().astype(np.int32) + NUM_RESERVED_TOKENS

    def count_steps(self, stored_lengths: Any) -> Any:
        return np.full_like(stored_lengths, self.encoder.length)


class PixelEncoder(ArrayEncoder):
    """Encodes a target image as one id for each channel of each pixel, row by row."""

    modality = "image:pixels"
    step_shape = ()
    dtype = "int32"
    vocab_size = 256 + NUM_RESERVED_TOKENS
    _codec_class = _PixelCodec

    def __init__(self, height: int, width: int, channels: int, central_fraction: float) -> None:
        self.height, self.width, self.channels = height, width, channels
        self.central_fraction = central_fraction
        self.length = height * width * channels
        self.images = ImageEncoder(height, width, channels, False, central_fraction)

    def pixels(self, ids: Any) -> np.ndarray:
        """The image of these ids: uint8 `[height, width, channels]`."""
        values = np.array(ids) - NUM_RESERVED_TOKENS
        return values.astype(np.uint8).reshape(self.images.step_shape)

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """A `data:` URL of a PNG, which a browser shows and `encode` takes."""
        content = _png(as_image(self.pixels(ids)))
        return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def as_image(pixels: np.ndarray) -> Any:
    """Pillow's image of `[height, width]` or `[height, width, channels]`."""
    return pillow().fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def as_frames(images: list[Any]) -> np.ndarray:
    """Pillow's images as `[frames, height, width, channels]`."""
    return np.stack([np.atleast_3d(np.asarray(image)) for image in images])


def read_frames(value: Any, min_side: int = 0, wants_all: bool = False) -> Iterator[Any]:
    """Yields upright, opaque 8-bit frames. A JPEG may be downscaled, to `min_side` at least."""
    if isinstance(value, np.ndarray):
        if value.dtype != np.uint8 or value.ndim not in (2, 3):
            raise UserError(
                f"An image is {value.dtype} {list(value.shape)}. Give uint8 [height, width] or "
                "[height, width, channels]."
            )
        yield _to_opaque_8_bit(as_image(value))
        return
    with opened_image(value) as (image, name):
        count = getattr(image, "n_frames", 1) if wants_all else 1
        if image.width * image.height * count > MOST_PIXELS:
            raise _too_large(name)
        if min_side:
            image.draft(None, (min_side, min_side))
        for number in range(count):
            image.seek(number)
            yield _to_opaque_8_bit(pillow("ImageOps").exif_transpose(image))


def upright_size(value: Any) -> tuple[int, int]:
    """The height and width of an image file, from its header."""
    with opened_image(value) as (image, _):
        return image.size if _orientation(image) >= 5 else image.size[::-1]


def is_rotated(image: Any) -> bool:
    return _orientation(image) > 1


def _orientation(image: Any) -> int:
    """The EXIF orientation: 1 is upright, and from 5 on width and height are swapped."""
    found = image.getexif().get(_ORIENTATION)
    return found if found in range(1, 9) else 1


@contextlib.contextmanager
def opened_image(value: Any) -> Iterator[tuple[Any, str]]:
    """Opens an image. Any Pillow error inside the block becomes an `UnreadableError`."""
    library, (file, name) = pillow(), open_value(value)
    with file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of odd metadata, and of sizes that we check ourselves.
        try:
            yield library.open(file, formats=_FORMATS), name
        except library.DecompressionBombError:
            raise _too_large(name) from None
        except (UserError, MemoryError):
            raise
        except Exception:  # Pillow's readers raise all kinds.
            raise UnreadableError(
                "broken_file", f"{name} is damaged, or no image. Save it again as JPEG or PNG."
            ) from None


def _too_large(name: str) -> UnreadableError:
    return UnreadableError("too_large", f"{name} has over {MOST_PIXELS:,} pixels. Scale it down.")


def _to_opaque_8_bit(image: Any) -> Any:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them.
        values = np.nan_to_num(np.asarray(image, float)).clip(0)
        ranges = [65535] if image.mode.startswith("I;16") else [1, 255, 65535, values.max()]
        white = next(top for top in ranges if values.max() <= top)
        return as_image(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        white = pillow().new("RGBA", image.size, "white")
        image = pillow().alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "L" else image.convert("RGB")


def _png(image: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1, icc_profile=None)
    return file.getvalue()
