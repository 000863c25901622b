"""Shift and Vigenère ciphers, as problems from plaintext to ciphertext. `_rev` deciphers."""

from collections.abc import Iterator, Sequence

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.catalogue.algorithmic import AlgorithmicProblem, Case
from t2t_lite.data_generators.problem import built_in

__all__ = ["decipher", "encipher"]


def encipher(plaintext: Sequence[int], symbols: int, key: Sequence[int]) -> list[int]:
    """Subtracts the repeated key, modulo `symbols`. A shift cipher has a key of length one."""
    return ((np.array(plaintext, int) - np.resize(key, len(plaintext))) % symbols).tolist()


def decipher(ciphertext: Sequence[int], symbols: int, key: Sequence[int]) -> list[int]:
    return encipher(ciphertext, symbols, [-number for number in key])


@registry.register_problem
class AlgorithmicCipherShift5(AlgorithmicProblem):
    num_symbols, train_length, dev_length = 5, 100, 100
    key: Sequence[int] = (1,)
    distribution: Sequence[float] = (0.4, 0.3, 0.2, 0.08, 0.02)

    @built_in
    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Iterator[Case]:
        weights = np.cumsum(self.distribution)
        for _ in range(nbr_cases):
            uniform = np.random.random(max_length) * weights[-1]
            plaintext = np.searchsorted(weights, uniform, "right").tolist()
            yield {"inputs": plaintext, "targets": encipher(plaintext, nbr_symbols, self.key)}

    def _settings(self) -> str:
        return f"{super()._settings()} {list(self.key)} {list(self.distribution)}"


@registry.register_problem
class AlgorithmicCipherVigenere5(AlgorithmicCipherShift5):
    train_length, dev_length = 200, 200
    key = (1, 3)


@registry.register_problem
class AlgorithmicCipherShift200(AlgorithmicCipherShift5):
    """Each symbol's frequency is proportional to its value."""

    num_symbols, distribution = 200, range(200)


@registry.register_problem
class AlgorithmicCipherVigenere200(AlgorithmicCipherVigenere5):
    num_symbols, distribution = 200, range(200)
