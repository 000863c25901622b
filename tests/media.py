"""Images and recordings, made on the spot."""

import io

import numpy as np
import soundfile
from PIL import Image


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def image(pixels, form="PNG", **options):
    """The content of a file, of an array or of Pillow's image."""
    file = io.BytesIO()
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(
        file, form, **options
    )
    return file.getvalue()


def tone(hertz, rate=8000, seconds=0.2):
    return np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate) / 2


def wav(hertz, rate=8000, seconds=0.2, subtype="PCM_16", channels=1, form="WAV"):
    file = io.BytesIO()
    samples = np.tile(tone(hertz, rate, seconds)[:, None], channels)
    soundfile.write(file, samples, rate, subtype, format=form)
    return file.getvalue()


def stripes(is_upright, seed, side=12):
    """Grey stripes that run down or across, with noise."""
    pixels = (
        np.random.default_rng(seed).integers(0, 60, [side, side]) + np.arange(side) // 2 % 2 * 190
    )
    return (pixels if is_upright else pixels.T).astype(np.uint8)


def stripes_folder(folder, count=20, seed=0):
    for number in range(count):
        for name in ("across", "down"):
            write(folder / name / f"{number}.png", image(stripes(name == "down", seed + number)))
    return folder


def tones_folder(folder, count=12):
    for number in range(count):
        for name, hertz in {"high": 2500, "low": 300}.items():
            write(
                folder / name / f"{number}.wav", wav(hertz + 20 * number, seconds=0.1 + number / 50)
            )
    return folder
