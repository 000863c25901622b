"""Where a model looks while it writes: as arrays, as a picture, and as aligned words."""

import dataclasses
import io
from pathlib import Path

import numpy as np

from t2t_lite.inference.markup import Element, as_text, element
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["Attention"]

_CELL = 22  # Pixels.
_LETTER = 7.5
_LONGEST_LABEL = 24


@dataclasses.dataclass(frozen=True)
class Attention:
    """That of one output to its input.

    Attributes:
        weights: `[layers, heads, output pieces, input pieces]`. Each row sums to 1.
        input_pieces, output_pieces: As the vocabulary spells them, EOS included.
        input_words, output_words: For each piece, the number from 0 of the word between spaces
            that it belongs to; -1 for EOS, and for what the model itself puts first.
    """

    weights: np.ndarray
    input_pieces: list[str]
    output_pieces: list[str]
    input_words: list[int]
    output_words: list[int]

    @property
    def mean(self) -> np.ndarray:
        """Over layers and heads: `[output pieces, input pieces]`."""
        return self.weights.mean(axis=(0, 1))

    def alignment(self) -> list[tuple[int, int]]:
        """For each output word, the input word that it attends to most: (input, output)."""
        given, written = (
            np.arange(max(words, default=-1) + 1)[:, None] == words
            for words in (self.input_words, self.output_words)
        )
        by_word = written @ self.mean @ given.T
        return [(int(row.argmax()), i) for i, row in enumerate(by_word) if row.any()]

    def picture(self) -> str:
        """`mean` as SVG, with the input across and the output down."""
        left, top = (
            _LETTER * min(max(map(len, pieces)), _LONGEST_LABEL) + 12
            for pieces in (self.output_pieces, self.input_pieces)
        )
        parts = [element("rect", width="100%", height="100%", fill="white")]
        for column, piece in enumerate(self.input_pieces):
            place = f"translate({left + (column + 0.7) * _CELL:g} {top - 6}) rotate(-90)"
            parts.append(_label(piece, transform=place))
        for row, (piece, weights) in enumerate(zip(self.output_pieces, self.mean, strict=True)):
            y = top + row * _CELL
            parts.append(_label(piece, x=left - 6, y=f"{y + 0.7 * _CELL:g}", text_anchor="end"))
            parts += [
                element(
                    "rect",
                    element("title", f"{weight:.2f}"),
                    x=left + column * _CELL,
                    y=y,
                    width=_CELL - 1,
                    height=_CELL - 1,
                    fill="#1d4ed8",
                    fill_opacity=f"{0.03 + 0.97 * weight:.3f}",
                )
                for column, weight in enumerate(weights)
            ]
        rows, columns = self.mean.shape
        size = {"width": left + columns * _CELL + 6, "height": top + rows * _CELL + 6}
        svg = element("svg", *parts, xmlns="http://www.w3.org/2000/svg", **size)
        return as_text(svg, "xml")

    def save(self, stem: StrPath) -> None:
        """Writes the picture to `STEM.svg`, and the attributes to `STEM.npz`."""
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        arrays = io.BytesIO()
        np.savez(arrays, **vars(self))
        atomic.write_bytes(f"{stem}.npz", arrays.getvalue())
        atomic.write_bytes(f"{stem}.svg", self.picture().encode())


def _label(piece: str, **place: object) -> Element:
    return element("text", piece[:_LONGEST_LABEL], font_family="monospace", font_size=12, **place)
