"""Chooses the columns of a table that hold the inputs and the targets."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.languages import is_language_header, is_major_language
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

LABEL_NAMES = ("label", "class", "category")
_ANSWER_NAMES = ("tgt", "trg", "output", "completion", "response", "answer", "translation")
_WORDING_NAMES = ("caption", "transcript", "transcription", "sentence", "text")
TEXT_NAMES = _ANSWER_NAMES + _WORDING_NAMES
_INPUT_NAMES = (
    *("inputs", "input", "source", "src", "source_text"),
    *("prompt", "question", "instruction"),
)
_TARGET_NAMES = ("targets", "target", "target_text", *_ANSWER_NAMES)
_FILE_NAMES = ("image", "audio", "path", "file", "filename", "file_name")
_ANY_INPUT_NAMES = (*_INPUT_NAMES, "sentence", "text", *_FILE_NAMES)
_ANY_TARGET_NAMES = (*_TARGET_NAMES, *LABEL_NAMES, "score", *_WORDING_NAMES)
# Names that go together by convention, and so outweigh the other columns.
_CONVENTIONS = [
    *[("inputs", "targets"), ("src", "tgt"), ("src", "trg"), ("source_text", "target_text")],
    *[("input", "output"), ("input", "target"), ("question", "answer")],
    *itertools.product(("prompt", "instruction"), ("completion", "response", "output")),
]
#: The optional second part of an instruction, in the Alpaca and Dolly formats.
CONTEXT_NAMES = ("input", "context")
_JARGON = ("id", "inputs", "targets", "src", "tgt")  # Not words that a corpus would hold.


class Selection(NamedTuple):
    """The indices of each side's columns. Several columns are joined with a space."""

    inputs: list[int]
    targets: list[int]


class Table(NamedTuple):
    """An opened table: how it is read, and its pairs.

    Attributes:
        description: Its format, delimiter and header, in words.
        names: The name of each column, which is empty if the table has no header.
        file_format: What it was read as, which is one of `FORMATS`.
        header_line: The line of its header, or 0.
    """

    description: str
    names: Sequence[str]
    selection: Selection
    pairs: Iterator[Pair | Dropped]
    file_format: str = ""
    header_line: int = 0
    delimiter: str = ""

    @classmethod
    def empty(cls, description: str, blank_lines: int) -> "Table":
        """A table without content, as one part of a wildcard may well be."""
        dropped = (Dropped("empty", line + 1) for line in range(blank_lines))
        return cls(description, ["", ""], Selection([0], [1]), dropped)

    def name_of(self, columns: Sequence[int]) -> str:
        return "+".join(normalize(self.names[column]) for column in columns)


@dataclasses.dataclass(frozen=True)
class ColumnChooser:
    """Finds the columns that the user gave, or else those with the usual names.

    Attributes:
        given: The values of `--inputs_column` and `--targets_column`, or nothing. Each is a name,
            a number from 1, or several of them with commas between.
    """

    path: StrPath
    given: Sequence[str]

    @property
    def are_numbers(self) -> bool:
        return bool(self.given) and all(x.isdecimal() for side in self.given for x in _split(side))

    def are_positions(self, width: int) -> bool:
        """Whether numbers within the table's width were given. Others, like `2019`, are names."""
        numbers = (int(number) for side in self.given for number in _split(side))
        return self.are_numbers and all(1 <= number <= width for number in numbers)

    def by_name(self, header: Sequence[str]) -> Selection | None:
        """The columns, if `header` names them. A header that fits two readings is refused."""
        indices = _index_names(header)
        if self.given:
            sides = [[x] if normalize(x) in indices else _split(x) for x in self.given]
            if not all(normalize(name) in indices for side in sides for name in side):
                return None
            return Selection(*([indices[normalize(name)] for name in side] for side in sides))
        readings = [
            Selection([indices[name] for name in inputs], [indices[name] for name in targets])
            for inputs, targets in _readings(indices)
        ]
        if len(readings) > 1:
            choices = (
                "--inputs_column={} --targets_column={}".format(
                    *(",".join(header[column].strip() for column in side) for side in reading)
                )
                for reading in readings[:4]
            )
            raise UserError(
                f"The columns of {self.path} can be read in more than one way. Give "
                f"{', or '.join(choices)}."
            )
        return readings[0] if readings else None

    def by_position(self, first_row: Sequence[str], width: int, is_data: bool = False) -> Selection:
        """The columns of a table whose header, if it has one, does not name them."""
        if self.are_positions(width):
            return Selection(*([int(number) - 1 for number in _split(x)] for x in self.given))
        if not self.given and width == 2 and (is_data or not _contradicts_order(first_row)):
            return Selection([0], [1])
        wanted = " and ".join(map(repr, dict.fromkeys(self.given))) or "inputs and targets"
        raise UserError(
            f"Cannot find {wanted} in {self.path}, which begins {list(first_row)!r:.200}. Give "
            "--inputs_column and --targets_column, as names or as numbers from 1."
        )


def normalize(name: str) -> str:
    """A column's name without regard to case, spacing and quotation marks."""
    return "_".join(name.strip('" ').casefold().split())


def has_jargon(cells: Sequence[str]) -> bool:
    return any(normalize(cell) in _JARGON for cell in cells)


def is_header(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first row looks like a header. `rows` are the first rows below it."""
    has_usual_names = bool(_readings(_index_names(cells)))
    return has_usual_names or has_jargon(cells) or is_language_header(cells, rows)


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


def _index_names(header: Sequence[str]) -> dict[str, int]:
    """The first column of each name. The nested column `translation.en` is also called `en`."""
    last_first = [(normalize(name), i) for i, name in enumerate(header)][::-1]
    return {name.rpartition(".")[2]: i for name, i in last_first} | dict(last_first)


def _readings(indices: dict[str, int]) -> list[tuple[Sequence[str], Sequence[str]]]:
    """Every plausible reading of a header, as the names of the inputs and of the targets."""

    def pairs(inputs: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        present = ([name for name in names if name in indices] for names in (inputs, targets))
        return [(a, b) for a, b in itertools.product(*present) if indices[a] != indices[b]]

    found = [pair for pair in _CONVENTIONS if set(pair) <= indices.keys()]
    # `source` may also say where a row came from, so it never outweighs another column of text.
    if pairs(["source"], ["target"]):
        found += pairs((*_INPUT_NAMES, "sentence", "text"), ["target"])
    if not found and pairs(_INPUT_NAMES, _TARGET_NAMES):
        others = (name for name in indices if "source" in indices and name not in _JARGON)
        found = pairs([*_ANY_INPUT_NAMES, *filter(is_major_language, others)], _TARGET_NAMES)
    found = found or pairs(_ANY_INPUT_NAMES, _ANY_TARGET_NAMES)
    context = [name for name in CONTEXT_NAMES if name in indices and "instruction" in indices]
    joined = ("instruction", *context)
    return list(dict.fromkeys((joined if a in joined else (a,), (b,)) for a, b in found))


def _contradicts_order(cells: Sequence[str]) -> bool:
    """Whether a name says that two columns are not the inputs and the targets, in that order."""
    unfit = {"id", "target", "targets", "tgt"}, {"id", "source", "inputs", "src"}
    return any(normalize(cell) in names for cell, names in zip(cells, unfit, strict=False))
