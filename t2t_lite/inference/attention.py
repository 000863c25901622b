"""Cross-attention weights as arrays, as a heat map, and as a word alignment."""

import dataclasses
import io
from pathlib import Path

import numpy as np

from t2t_lite import templates
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["Attention"]


@dataclasses.dataclass(frozen=True)
class Attention:
    """The cross-attention of one output to its input.

    Attributes:
        weights: `[layers, heads, output tokens, input tokens]`. Each row sums to 1.
        input_pieces, output_pieces: The tokens as text, EOS included.
        input_words, output_words: For each token, the index of its space-separated word. It is -1
            for EOS, and for a prefix or language code that the model adds.
    """

    weights: np.ndarray
    input_pieces: list[str]
    output_pieces: list[str]
    input_words: list[int]
    output_words: list[int]

    @property
    def mean(self) -> np.ndarray:
        """The mean over layers and heads, `[output tokens, input tokens]`."""
        return self.weights.mean(axis=(0, 1))

    def alignment(self) -> list[tuple[int, int]]:
        """Pairs (input word, output word): each output word with the one it attends to most."""
        inputs, outputs = (
            np.arange(max(words, default=-1) + 1)[:, None] == words
            for words in (self.input_words, self.output_words)
        )
        by_word = outputs @ self.mean @ inputs.T
        return [(int(row.argmax()), i) for i, row in enumerate(by_word) if row.any()]

    def picture(self) -> str:
        """An SVG heat map of `mean`, with the input across and the output down."""
        tokens = {"inputs": self.input_pieces, "outputs": self.output_pieces}
        return templates.render("attention.svg", weights=self.mean.tolist(), **tokens)

    def save(self, stem: StrPath) -> None:
        """Writes the heat map to `STEM.svg`, and the attributes to `STEM.npz`."""
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        arrays = io.BytesIO()
        np.savez(arrays, **vars(self))
        atomic.write_bytes(f"{stem}.npz", arrays.getvalue())
        atomic.write_bytes(f"{stem}.svg", self.picture().encode())
