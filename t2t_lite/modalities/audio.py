"""Audio inputs, which come as `[batch, steps, samples]` with 40 ms to a step."""

import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.encoders.audio_encoder import STEPS_PER_SECOND
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.hparams import HParams
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import Convolution, downsample_mask, spatial_mean, zero_padding
from t2t_lite.layers.xception import Block, apply_blocks
from t2t_lite.modalities.modality import Modality

_FRAMES_PER_STEP = 4  # One every 10 ms, each 25 ms long.
_NOISE_FLOOR = 1e-6  # 60 dB below the loudest.
_LOG_DEVIATION = 3.0  # The typical standard deviation of the logarithms.


@registry.register_modality("audio:default")
@graph_safe
class LogMelModality(Modality):
    """A log-mel spectrogram, and two strided convolutions that give one vector per step."""

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        self._spectrogram = Spectrogram(feature.step_shape[0], hparams.audio_mel_bins)
        self.first, self.second = (
            Convolution(inputs, self.depth, (size, 1), (2, 1), bias="zeros", name=part)
            for part, inputs, size in [
                ("first", self._spectrogram.bins, 5),
                ("second", self.depth, 3),
            ]
        )

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, real = self._spectrogram(data, mask)
        x = self.second(tf.nn.relu(self.first(x, real)), downsample_mask(real, (2, 1)))
        return x[:, :, 0], mask


@registry.register_modality("audio:audio_waveform_modality")
@graph_safe
class WaveformModality(Modality):
    """Xception's blocks over the raw waveform. Each downsamples it by 2.

    There are `audio_compression` blocks of 2, 4, 8 and more channels, and one of `hidden_size`.
    """

    keeps_length = False
    _default_compression = 7

    def __init__(self, hparams: HParams, feature: Feature, name: str) -> None:
        super().__init__(hparams, feature, name)
        count, (width, size) = hparams.audio_compression or self._default_compression, self._grid()
        self.blocks = [
            Block((2**i, 2 ** (i + 1), 2 ** (i + 1)), f"stage_{i}", size, (2, 1))
            for i in range(count)
        ]
        depths = 2**count * width, self.depth, self.depth
        self.last = Block(depths, "last", (3, 1), (2, 1), shortcut_relu=False)

    def _grid(self) -> tuple[int, tuple[int, int]]:
        """The width of the signal, and the blocks' kernel size."""
        return 1, (3, 1)

    def _signal(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        real = tf.repeat(mask, data.shape[2], axis=1)[:, :, None]
        samples = tf.reshape(data, [tf.shape(data)[0], -1, 1, 1])
        power = spatial_mean(tf.square(samples), real)[:, None, None]
        return samples * tf.math.rsqrt(power + 1e-10), real

    def masked_bottom(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, real = apply_blocks(self.blocks, *self._signal(data, mask))
        x = tf.reshape(x, [tf.shape(x)[0], -1, 1, self._grid()[0] * x.shape[3]])
        x, real = apply_blocks([self.last], x, real)
        return x[:, :, 0], real[:, :, 0]


@registry.register_modality("audio:audio_spectral_modality")
@graph_safe
class SpectralModality(WaveformModality):
    """Xception's blocks over the log spectrogram. They downsample time, and not frequency."""

    _default_compression = 1

    def _grid(self) -> tuple[int, tuple[int, int]]:
        return Spectrogram(self.feature.step_shape[0]).bins, (3, 3)

    def _signal(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, real = Spectrogram(self.feature.step_shape[0])(data, mask)
        return tf.transpose(x, [0, 1, 3, 2]), real


class Spectrogram:
    """A log-power spectrogram, minus its mean over the recording, so loudness does not matter.

    The Fourier transform is a matrix product, which is faster than TensorFlow's own for
    frames this short.

    Args:
        step: The samples in a step.
        mel_bins: The number of mel bands. 0 keeps each frequency.
    """

    def __init__(self, step: int, mel_bins: int = 0) -> None:
        self._hop = step // _FRAMES_PER_STEP
        self._window = self._hop * 5 // 2
        time, cycles = np.arange(self._window), np.arange(self._window // 2 + 1)
        hann = np.sin(np.pi * time / self._window)[:, None] ** 2
        angles = 2 * np.pi * np.outer(time, cycles) / self._window
        self._waves = (hann * np.hstack([np.cos(angles), np.sin(angles)])).astype(np.float32)
        hertz = cycles * step * STEPS_PER_SECOND / self._window
        bands = _mel_bands(hertz, mel_bins) if mel_bins else np.eye(len(cycles))
        self._bands = np.vstack([bands, bands]).astype(np.float32)
        self.bins = bands.shape[1]

    def __call__(self, data: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Float32 `[batch, frames, 1, bins]`, and its mask."""
        batch = tf.shape(data)[0]
        hops = tf.pad(tf.reshape(data, [batch, -1, self._hop]), [[0, 0], [0, 2], [0, 0]])
        frames = tf.concat([hops[:, :-2], hops[:, 1:-1], hops[:, 2:]], 2)[:, :, : self._window]
        parts = tf.matmul(tf.reshape(frames, [-1, self._window]), self._waves)
        power = tf.reshape(tf.matmul(tf.square(parts), self._bands), [batch, -1, 1, self.bins])
        real = tf.repeat(mask, _FRAMES_PER_STEP, axis=1)[:, :, None]
        loudest = tf.reduce_max(power, [1, 2, 3], keepdims=True)
        logs = tf.math.log(power + loudest * _NOISE_FLOOR + 1e-20)
        mean = tf.reduce_mean(spatial_mean(logs, real), 1)[:, None, None, None]
        return zero_padding((logs - mean) / _LOG_DEVIATION, real), real


def _mel_bands(hertz: np.ndarray, count: int) -> np.ndarray:
    """The mel filter bank, `[frequencies, count]`."""
    mels = np.log1p(hertz / 700)
    place = mels / mels[-1] * (count + 1)
    return np.maximum(1 - np.abs(place[:, None] - np.arange(1, count + 1)), 0)
