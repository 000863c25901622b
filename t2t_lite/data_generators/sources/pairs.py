"""Sources of input and target pairs: parallel files, plain text, and several files as one."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from t2t_lite.data_generators.sources import plain_text
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath


class Pair(NamedTuple):
    """One example. A side is text or a file's content; `Joined` adds each side's file name."""

    line: int
    inputs: Any
    targets: Any
    file: str = ""
    targets_file: str = ""


class PairSource(Protocol):
    """One or more files of pairs, which can be iterated over several times."""

    @property
    def paths(self) -> list[StrPath]: ...

    @property
    def has_inputs(self) -> bool: ...

    def __iter__(self) -> Iterator[Pair | Dropped]: ...


def make_pair(line: int, inputs: str, targets: str) -> Pair | Dropped:
    """Strips both texts, and drops the pair if either is empty."""
    inputs, targets = inputs.strip(), targets.strip()
    return Pair(line, inputs, targets) if inputs and targets else Dropped("empty", line)


def join_cells(cells: Iterable[str]) -> str:
    """Joins the columns of one side with a space, so that a line of decoder input can match it."""
    return " ".join(filter(None, map(str.strip, cells)))


@dataclasses.dataclass(frozen=True)
class ParallelFiles:
    """Two text files, in which line n of `targets` is the target of line n of `inputs`."""

    inputs: StrPath
    targets: StrPath
    encoding: str = "utf-8"
    has_inputs = True

    @property
    def paths(self) -> list[StrPath]:
        return [self.inputs, self.targets]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        rows = zip_lines(self.inputs, self.targets, self.encoding)
        for line, (inputs, targets) in enumerate(rows, start=1):
            yield make_pair(line, inputs or "", targets or "")


def zip_lines(first: StrPath, second: StrPath, encoding: str) -> Iterator[tuple[Any, Any]]:
    """Pairs the lines of two files. One may end in extra blank lines, whose partners are None."""
    for left, right in itertools.zip_longest(*(read_lines(x, encoding) for x in (first, second))):
        if (left is None or right is None) and (left or right or "").strip():
            counts = [sum(1 for _ in read_lines(path, encoding)) for path in (first, second)]
            raise UserError(
                f"{first} has {counts[0]:,} lines and {second} has {counts[1]:,}. Each line must "
                "have its partner: add the missing lines, or remove the extra ones."
            )
        yield left, right


@dataclasses.dataclass(frozen=True)
class TargetsFile:
    """One text file, each line of which is an example for a language model."""

    path: StrPath
    encoding: str = "utf-8"
    has_inputs = False

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        for line, text in enumerate(read_lines(self.path, self.encoding), start=1):
            yield make_pair(line, text, text)


@dataclasses.dataclass(frozen=True)
class Joined:
    """Several sources of one kind, concatenated. Each keeps its own checks and line numbers."""

    parts: Sequence[PairSource]

    @property
    def paths(self) -> list[StrPath]:
        return [path for part in self.parts for path in part.paths]

    @property
    def has_inputs(self) -> bool:
        return self.parts[0].has_inputs

    def __iter__(self) -> Iterator[Pair | Dropped]:
        for part in parts_of(self):
            file, targets_file = os.fspath(part.paths[0]), os.fspath(part.paths[-1])
            for item in part:
                if isinstance(item, Pair):
                    yield Pair(*item[:3], file, targets_file)
                else:
                    yield Dropped(item.reason, item.line, item.file or file)


def matching(kind: Callable[..., PairSource], *patterns: StrPath, **options: Any) -> PairSource:
    """A source of all the files that wildcards match, as `matching(ParallelFiles, "*.en", "*.de")`.

    `kind` is `ParallelFiles`, `TableFile` or `TargetsFile`, and `options` are its other arguments.
    A pattern may also be a file, a pipe or `-`.
    """
    if len(patterns) not in (1, 2):
        raise UserError(f"Got {len(patterns)} wildcards. Give one or two, and options by name.")
    is_parallel = len(patterns) == 2
    files = plain_text.pair_files(*patterns) if is_parallel else zip(plain_text.matching(*patterns))
    parts = [kind(*map(plain_text.make_rereadable, paths), **options) for paths in files]
    return Joined(parts) if len(parts) > 1 else parts[0]


def parts_of(source: PairSource) -> list[PairSource]:
    """Flattens a source into its parts that are not `Joined`."""
    if not isinstance(source, Joined):
        return [source]
    return [each for part in source.parts for each in parts_of(part)]
