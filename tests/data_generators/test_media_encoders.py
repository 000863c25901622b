"""A file as people save it gives what a clean one does."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image

from t2t_lite.data_generators.encoders.array_encoder import UnreadableError
from t2t_lite.data_generators.media_problems import AudioEncoder, ImageEncoder, RealEncoder
from t2t_lite.errors import UserError
from tests import media

GREY = np.kron(np.array([[0, 255, 255], [90, 90, 180]], np.uint8), np.ones([8, 8], np.uint8))


def turned(pixels, orientation, form):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return media.image(pixels, form, exif=exif)


def transparent_where_white():
    return np.dstack([np.where(GREY == 255, 0, GREY)] * 3 + [np.where(GREY == 255, 0, 255)])


IMAGES = {
    "colour": lambda: media.image(np.dstack([GREY] * 3)),
    "jpeg": lambda: media.image(GREY, "JPEG", quality=98),
    "progressive": lambda: media.image(GREY, "JPEG", quality=98, progressive=True),
    "cmyk": lambda: media.image(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=98),
    "16 bits": lambda: media.image(GREY.astype(np.uint16) * 257),
    "palette": lambda: media.image(Image.fromarray(GREY).convert("P"), "GIF"),
    "alpha": lambda: media.image(transparent_where_white().astype(np.uint8)),
    "grey alpha": lambda: media.image(transparent_where_white()[:, :, 2:].astype(np.uint8)),
    "held upright": lambda: turned(np.rot90(GREY), 6, "JPEG"),
    "held upside down": lambda: turned(np.rot90(GREY, 2), 3, "PNG"),
    "bmp": lambda: media.image(GREY, "BMP"),
    "tiff": lambda: media.image(GREY, "TIFF"),
    "float tiff": lambda: media.image(np.float32(GREY / 255), "TIFF"),
    "int32 tiff": lambda: media.image(np.int32(GREY), "TIFF"),
    "webp": lambda: media.image(GREY, "WEBP", lossless=True),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", IMAGES)
def test_each_form_of_an_image_gives_its_pixels(name, channels):
    found = ImageEncoder(16, 24, channels).encode(IMAGES[name]())
    assert found.shape == (1, 16, 24, channels)
    assert np.abs(found[0].astype(int) - GREY[:, :, None]).max() <= 3


def test_a_large_photograph_shrinks_to_the_same_picture():
    large = media.image(np.kron(GREY, np.ones([40, 40], np.uint8)), "JPEG")
    found = ImageEncoder(16, 24, 1).encode(large)[0, :, :, 0]
    np.testing.assert_allclose(found[3::8, 3::8], GREY[3::8, 3::8], atol=3)


def test_the_central_fraction_leaves_out_the_border():
    framed = np.pad(np.full([12, 12], 200, np.uint8), 10)
    assert (ImageEncoder(4, 4, 1, central_fraction=0.25).encode(framed) == 200).all()


def test_an_animation_is_a_sequence_or_its_first_frame():
    first, *rest = (Image.fromarray(np.full([4, 4], value, np.uint8)) for value in (0, 128, 255))
    content = media.image(first, "GIF", save_all=True, append_images=rest)
    assert ImageEncoder(4, 4, 1, True).encode(content)[:, 0, 0, 0].tolist() == [0, 128, 255]
    assert ImageEncoder(4, 4, 1).encode(content).shape == (1, 4, 4, 1)


@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_image_is_refused_by_its_header(side):
    """It has no pixels at all, so decoding would call it broken."""
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    chunks = [
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c))
        for c in (header, b"IDAT")
    ]
    with pytest.raises(UnreadableError, match="over 128,000,000 pixels"):
        ImageEncoder(8, 8).encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def test_a_written_image_can_be_read_again():
    pixels = ImageEncoder(16, 24, 1).codec.target_encoder()
    ids = pixels.encode(GREY)
    assert ids.min() == 2  # Black is neither padding nor EOS.
    np.testing.assert_array_equal(
        ImageEncoder(16, 24, 1).encode(pixels.decode(ids))[0, :, :, 0], GREY
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"subtype": subtype} for subtype in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "ULAW")),
        *({"rate": rate} for rate in (11025, 16000, 44100)),
        {"channels": 2, "rate": 48000, "subtype": "PCM_24", "form": "WAVEX"},
        {"form": "FLAC"},
    ],
    ids=str,
)
def test_each_form_of_a_recording_gives_its_samples(options):
    found = AudioEncoder(8000).encode(media.wav(440, **options))
    assert found.shape == (5, 320)
    np.testing.assert_allclose(found.ravel()[50:-50], media.tone(440)[50:-50], atol=0.02)


def test_resampling_removes_what_the_rate_cannot_hold():
    assert np.abs(AudioEncoder(8000).encode(media.wav(7000, 44100))[1:-1]).max() < 0.01


def test_a_float_recording_beyond_full_scale_is_not_clipped():
    file = io.BytesIO()
    soundfile.write(file, 8 * media.tone(440), 8000, "FLOAT", format="WAV")
    found = AudioEncoder(8000).encode(file.getvalue()).ravel()
    np.testing.assert_allclose(found, 2 * media.tone(440), atol=1e-3)


@pytest.mark.parametrize(
    "encoder", [ImageEncoder(8, 8), AudioEncoder(8000)], ids=["image", "audio"]
)
def test_a_broken_file_is_named(encoder, tmp_path):
    whole = (
        media.wav(440)
        if isinstance(encoder, AudioEncoder)
        else media.image(media.stripes(1, 0, 64))
    )
    for content in (b"", b"<html>Not found</html>", whole[: len(whole) // 2]):
        with pytest.raises(UnreadableError, match=r"cat\.x is damaged"):
            encoder.encode(media.write(tmp_path / "cat.x", content))
    for path in (tmp_path / "none", tmp_path, "a\0b", "x" * 5000):
        with pytest.raises(UnreadableError, match="Cannot read"):
            encoder.encode(path)


@pytest.mark.parametrize("text", ["-1.5", " -1,5 ", "\u22121.5", "[-1.5]", "-15e-1", "-１.５"])
def test_each_form_of_a_number_is_read(text):
    assert RealEncoder(mean=0.5, deviation=2).encode(text).tolist() == [[-1.0]]


@pytest.mark.parametrize(
    "text", ["1,500", "nan", "1e999", "1e39", "", "1_0", "3 4", "n/a", "10²", "10₂"]
)
def test_what_is_not_clearly_one_number_is_refused(text):
    with pytest.raises(UnreadableError):
        RealEncoder().encode(text)


@pytest.mark.parametrize("text", ["1,250.5", "1.250,5", "1\u202f250,5", "1'250.5"])
def test_marks_between_thousands_are_read_where_they_are_clear(text):
    assert RealEncoder().encode(text).tolist() == [[1250.5]]


def test_numbers_far_from_zero_keep_their_digits():
    encoder = RealEncoder(2, mean=[1.7e9, 0], deviation=[100, 1e-4])
    assert encoder.decode(encoder.encode("1700000042.5, -0.00012")) == "1700000042.5 -0.00012"


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(UserError, match=r"needs soundfile.*t2t-lite\[media\]"):
        AudioEncoder().encode(b"")
