"""Pairs of texts from a user's files."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from t2t_lite.data_generators.account import Dropped
from t2t_lite.data_generators.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

if TYPE_CHECKING:
    from t2t_lite.data_generators.survey import Side

__all__ = ["ParallelFiles", "TargetsFile"]


class Pair(NamedTuple):
    """A side is text, or the content of a file."""

    line: int
    inputs: Any
    targets: Any


class PairSource(Protocol):
    """Files that can be read several times over."""

    @property
    def paths(self) -> list[StrPath]: ...

    @property
    def has_inputs(self) -> bool: ...

    def __iter__(self) -> Iterator[Pair | Dropped]: ...

    def type_of(self, feature: str, side: "Side") -> str:
        """What kind of data a side is, where the user has not said."""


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
    has_inputs = True

    @property
    def paths(self) -> list[StrPath]:
        return [self.inputs, self.targets]

    def type_of(self, feature: str, side: "Side") -> str:
        return (feature == "inputs" and side.type_of_files()) or "text"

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


@dataclasses.dataclass(frozen=True)
class TargetsFile:
    """One text file, each line of which is an example for a language model."""

    path: StrPath
    encoding: str = "utf-8"
    has_inputs = False

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def type_of(self, feature: str, side: "Side") -> str:
        return "text"

    def __iter__(self) -> Iterator[Pair | Dropped]:
        for line, text in enumerate(read_lines(self.path, self.encoding), start=1):
            yield pair(line, text, text)
