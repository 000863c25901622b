"""Image files to pixels, and pixels to ids and back."""

import base64
import contextlib
import io
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t_lite import extras
from t2t_lite.data_generators.encoders.array_encoder import ArrayEncoder, UnreadableError, opened
from t2t_lite.errors import UserError
from t2t_lite.special_tokens import NUM_RESERVED_TOKENS

__all__: list[str] = []

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")
MOST_PIXELS = 128_000_000  # Over all frames of a file.

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
_ORIENTATION = 0x0112
_PIXELS_PER_TOKEN = 64


def pillow(module: str = "Image") -> Any:
    return extras.imported(f"PIL.{module}", "media", "Reading images")


class ImageEncoder(ArrayEncoder):
    """Images as uint8 `[frames, height, width, channels]`.

    A value is a path, a file's content, a `data:` address or an array of uint8. It is turned
    upright, laid on white where it is transparent, and stretched to the size.

    Args:
        height, width: In pixels.
        channels: 1 for grey, or 3.
        is_sequence: Whether a value is several frames: a list of images, or an animated file.
            Otherwise there is one frame.
        central_fraction: How much of each side is kept of an image that has another size.
    """

    modality = "image:default"
    dtype = "uint8"
    vocab_size = 256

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
        self._tokens_per_step = max(height * width // _PIXELS_PER_TOKEN, 1)

    def _to_record(self, value: Any) -> list[bytes]:
        """A PNG of each frame."""
        is_several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 4
        least = math.ceil(max(self.height, self.width) / self.central_fraction)
        frames = [
            frame
            for item in (value if is_several and self.is_sequence else [value])
            for frame in read_frames(item, least, self.is_sequence)
        ]
        if not frames:
            raise UnreadableError("empty", "The sequence has no image. Give it some.")
        return [_png(self._resized(self._in_mode(frame))) for frame in frames]

    def _from_record(self, stored: np.ndarray) -> np.ndarray:
        frames = [self._in_mode(pillow().open(io.BytesIO(x), formats=_FORMATS)) for x in stored]
        return as_frames(frames)

    def _fitted(self, array: np.ndarray) -> np.ndarray:
        if array.shape[1:] == self.step_shape:
            return array
        return as_frames([self._resized(as_image(x)) for x in array])

    def _as_target(self) -> ArrayEncoder:
        if self.is_sequence:
            raise UserError("A sequence of images can only be an input. Make it the inputs.")
        return PixelEncoder(self.height, self.width, self.channels, self.central_fraction)

    def _in_mode(self, image: Any) -> Any:
        mode = "L" if self.channels == 1 else "RGB"
        return image if image.mode == mode else image.convert(mode)

    def _resized(self, image: Any) -> Any:
        if image.size == (self.width, self.height):
            return image
        x, y = (side * (1 - self.central_fraction) / 2 for side in image.size)
        box = x, y, image.width - x, image.height - y
        return image.resize((self.width, self.height), pillow().Resampling.BILINEAR, box)


class PixelEncoder(ArrayEncoder):
    """An image that a model writes, as one id for each channel of each pixel, row by row."""

    modality = "image:pixels"
    step_shape = ()
    dtype = "int32"
    vocab_size = 256 + NUM_RESERVED_TOKENS

    def __init__(self, height: int, width: int, channels: int, central_fraction: float) -> None:
        self.height, self.width, self.channels = height, width, channels
        self.central_fraction = central_fraction
        self.length = height * width * channels
        self._images = ImageEncoder(height, width, channels, False, central_fraction)

    def _to_record(self, value: Any) -> list[bytes]:
        return self._images._to_record(value)

    def _from_record(self, stored: np.ndarray) -> np.ndarray:
        pixels = self._images._fitted(self._images._from_record(stored))
        return pixels.ravel().astype(np.int32) + NUM_RESERVED_TOKENS

    def _lengths(self, stored_lengths: np.ndarray) -> np.ndarray:
        return np.full_like(stored_lengths, self.length)

    def pixels(self, ids: Any) -> np.ndarray:
        """The image of these ids: uint8 `[height, width, channels]`."""
        values = np.array(ids) - NUM_RESERVED_TOKENS
        return values.astype(np.uint8).reshape(self._images.step_shape)

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """A `data:` address of a PNG, which a browser shows and `encode` takes."""
        content = _png(as_image(self.pixels(ids)))
        return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def as_image(pixels: np.ndarray) -> Any:
    """Pillow's image of `[height, width]` or `[height, width, channels]`."""
    return pillow().fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def as_frames(images: list[Any]) -> np.ndarray:
    """Pillow's images as `[frames, height, width, channels]`."""
    return np.stack([np.atleast_3d(np.asarray(image)) for image in images])


def read_frames(value: Any, least_side: int = 0, wants_all: bool = False) -> Iterator[Any]:
    """Upright and opaque images of 8 bits. A JPEG may come smaller, down to `least_side`."""
    if isinstance(value, np.ndarray):
        if value.dtype != np.uint8 or value.ndim not in (2, 3):
            raise UserError(
                f"An image is {value.dtype} {list(value.shape)}. Give uint8 [height, width] or "
                "[height, width, channels]."
            )
        yield _plain(as_image(value))
        return
    with opened_image(value) as (image, name):
        count = getattr(image, "n_frames", 1) if wants_all else 1
        if image.width * image.height * count > MOST_PIXELS:
            raise _too_large(name)
        if least_side:
            image.draft(None, (least_side, least_side))
        for number in range(count):
            image.seek(number)
            yield _plain(pillow("ImageOps").exif_transpose(image))


def upright_size(value: Any) -> tuple[int, int]:
    """The height and width of an image file, from its header."""
    with opened_image(value) as (image, _):
        return image.size if _orientation(image) >= 5 else image.size[::-1]


def is_turned(image: Any) -> bool:
    return _orientation(image) > 1


def _orientation(image: Any) -> int:
    """EXIF's: 1 is upright, and from 5 on width and height change places."""
    found = image.getexif().get(_ORIENTATION)
    return found if found in range(1, 9) else 1


@contextlib.contextmanager
def opened_image(value: Any) -> Iterator[tuple[Any, str]]:
    """Reads the header. Whatever Pillow raises inside becomes an `UnreadableError`."""
    library, (file, name) = pillow(), opened(value)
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


def _plain(image: Any) -> Any:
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
