"""The masks of SpecAugment (Park et al., 2019), applied to waveforms `[steps, samples]`.

They work with every audio modality, whether or not it computes a spectrogram.
"""

import numpy as np

from t2t_lite import registry
from t2t_lite.pipeline.augmentation import Op, State

_STEPS_PER_MASK = 25  # A second.
_MEL_CORNER = 700 / 8000  # Of the highest frequency, at the usual sample rate.


@registry.register_augmentation
class TimeMask(Op):
    """Silences up to `amount` of each second, in one span."""

    kinds = frozenset({"audio"})
    amount = 0.15

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        masked = data.copy()
        for start in range(0, len(masked), _STEPS_PER_MASK):
            samples = masked[start : start + _STEPS_PER_MASK].reshape(-1)
            first, last = (np.array(_span(self.amount, state)) * len(samples)).astype(int)
            samples[first:last] = 0
        return masked


@registry.register_augmentation
class FrequencyMask(Op):
    """Filters out one band, of up to `amount` of the mel scale."""

    kinds = frozenset({"audio"})
    amount = 0.15

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        spectrum = np.fft.rfft(data.reshape(-1))
        band = _MEL_CORNER * ((1 + 1 / _MEL_CORNER) ** np.array(_span(self.amount, state)) - 1)
        first, last = (band * len(spectrum)).astype(int)
        spectrum[first:last] = 0
        return np.fft.irfft(spectrum, data.size).astype(np.float32).reshape(data.shape)


def _span(longest: float, state: State) -> tuple[float, float]:
    """Where a mask begins and ends, between 0 and 1."""
    width = state.random.uniform(0, longest)
    start = state.random.uniform(0, 1 - width)
    return start, start + width
