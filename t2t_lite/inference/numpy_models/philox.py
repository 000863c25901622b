"""TensorFlow's stateless uniform numbers, so that a seed gives the same samples on each engine.

The generator is Philox 4x32-10 (Salmon et al., 2011). NumPy has only the 64-bit one.
"""

import numpy as np

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_INCREMENTS = 0x9E3779B9, 0xBB67AE85
_KEY_FOR_SEEDS = 0x3EC8F720, 0x02461E29  # TensorFlow scrambles each seed under this key.
_WORD = 0xFFFFFFFF
_MANTISSA_BITS = 23


def stateless_uniform(seeds: np.ndarray, count: int) -> np.ndarray:
    """For seeds `[rows, 2]` from 0 to 2**31, float32 numbers `[rows, count]` from 0 up to 1."""
    first, second = seeds.astype(np.uint64).T[:, :, None]
    mixed = _philox((first, 0, second, 0), _KEY_FOR_SEEDS)
    blocks = np.arange(count // 4 + 1, dtype=np.uint64)
    words = np.stack(_philox((blocks, 0, *mixed[2:]), mixed[:2]), 2).reshape(len(seeds), -1)
    return (words[:, :count] % 2**_MANTISSA_BITS / 2**_MANTISSA_BITS).astype(np.float32)


def _philox(counter: tuple, key: tuple) -> tuple:
    """Encrypts four 32-bit words under a key of two. The words are held in 64 bits."""
    a, b, c, d = counter
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, c = (second >> 32) ^ b ^ key[0], (first >> 32) ^ d ^ key[1]
        b, d = second & _WORD, first & _WORD
        key = tuple((word + step) & _WORD for word, step in zip(key, _KEY_INCREMENTS, strict=True))
    return a, b, c, d
