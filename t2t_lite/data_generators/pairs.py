"""Pairs of texts from a user's files."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from t2t_lite.data_generators.account import Dropped
from t2t_lite.data_generators.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__ = ["ParallelFiles"]


class Pair(NamedTuple):
    line: int
    inputs: str
    targets: str


class PairSource(Protocol):
    """Files that can be read several times over."""

    @property
    def paths(self) -> list[StrPath]: ...

    def __iter__(self) -> Iterator[Pair | Dropped]: ...


def pair(line: int, inputs: str, targets: str) -> Pair | Dropped:
    """Strips both texts, and drops the pair if either is empty."""
    inputs, targets = inputs.strip(), targets.strip()
    return Pair(line, inputs, targets) if inputs and targets else Dropped("empty", line)


@dataclasses.dataclass(frozen=True)
class ParallelFiles:
    """Two text files, in which line n of `targets` answers line n of `inputs`."""

    inputs: StrPath
    targets: StrPath
    encoding: str = "utf-8"

    @property
    def paths(self) -> list[StrPath]:
        return [self.inputs, self.targets]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        sides = [read_lines(path, self.encoding) for path in self.paths]
        counts, last_text = [0, 0], 0
        for line, texts in enumerate(itertools.zip_longest(*sides), start=1):
            counts = [n + (text is not None) for n, text in zip(counts, texts, strict=True)]
            if any(text and text.strip() for text in texts):
                last_text = line
            yield pair(line, texts[0] or "", texts[1] or "")
        if last_text > min(counts):  # Blank lines at the end of one file shift nothing.
            raise UserError(
                f"{self.inputs} has {counts[0]:,} lines and {self.targets} has {counts[1]:,}. "
                "Each line must have its partner: add the missing lines, or remove the extra ones."
            )
