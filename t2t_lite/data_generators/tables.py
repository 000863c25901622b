"""Pairs of texts from one TSV, CSV or JSON Lines file."""

import collections
import csv
import dataclasses
import itertools
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.account import Dropped
from t2t_lite.data_generators.lines import read_lines
from t2t_lite.data_generators.pairs import Pair, pair
from t2t_lite.data_generators.survey import Side
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__ = ["TableFile"]

_Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

_LABEL_NAMES = ("label", "class", "category")
_ANSWER_NAMES = ("tgt", "trg", "output", "completion", "response", "answer")
_WORDING_NAMES = ("caption", "transcript", "transcription", "sentence", "text")
_USUAL_NAMES = (
    ("inputs", "input", "source", "src", "prompt", "question"),
    ("targets", "target", *_ANSWER_NAMES),
)
# These serve only where they leave no choice.
_POSSIBLE_NAMES = (
    (
        *_USUAL_NAMES[0],
        "image",
        "audio",
        "path",
        "file",
        "filename",
        "file_name",
        "sentence",
        "text",
    ),
    (*_USUAL_NAMES[1], *_LABEL_NAMES, "score", *_WORDING_NAMES),
)
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_ROWS_INSPECTED = 100
_LAST_HEADER_ROW = 10
_LONGEST_CSV_FIELD = 1 << 24

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class TableFile:
    """A TSV, CSV or JSON Lines file with a pair in each row.

    A column is given by its name in the header, or by its number from 1. With neither given, the
    usual names are looked for (`inputs`, `source`; `targets`, `target` and so on), and failing
    that a table of two columns is read in order. With `targets_column` alone, the table is text
    for a language model.
    """

    path: StrPath
    inputs_column: str | None = None
    targets_column: str | None = None
    encoding: str = "utf-8"
    _explained: set[str] = dataclasses.field(default_factory=set, init=False, repr=False)
    _targets_name: str = dataclasses.field(default="", init=False, repr=False)
    has_inputs: bool = dataclasses.field(default=True, init=False)

    def __post_init__(self) -> None:
        if self.inputs_column is not None and self.targets_column is None:
            raise UserError("Give both --inputs_column and --targets_column, or neither.")
        if self.inputs_column is None and self.targets_column is not None:
            self.has_inputs, self.inputs_column = False, self.targets_column

    def type_of(self, feature: str, side: Side) -> str:
        if feature == "inputs":
            return side.type_of_files() or "text"
        name = _plain(self._targets_name)
        if name == "score" and side.are_numbers(share=0.5):
            return "number"
        is_text = name in _ANSWER_NAMES + _WORDING_NAMES
        return "text" if is_text else side.type_of_column(name in _LABEL_NAMES)

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        head = [line for line in itertools.islice(self._lines(), _ROWS_INSPECTED) if line.strip()]
        suffixes = {suffix.lower() for suffix in Path(self.path).suffixes}
        if suffixes & {".jsonl", ".ndjson", ".json"} or (head and _json_object(head[0])):
            return self._json_pairs()
        declared = re.fullmatch("sep=(.)", head[0]) if head else None  # Excel reads this line.
        separator = declared[1] if declared else _separator(head, suffixes)
        if separator == "\t" and ".csv" not in suffixes:
            return self._table_pairs(self._tsv_rows(head), bool(declared))
        return self._table_pairs(self._csv_rows(separator), bool(declared))

    def _lines(self) -> Iterator[str]:
        return read_lines(self.path, self.encoding)

    def _tsv_rows(self, head: Sequence[str]) -> Iterator[_Row]:
        """A sentence may well be in quotation marks, so they go only where a program added them."""
        cells = [cell for line in head for cell in line.split("\t") if cell]
        all_are_quoted = all(map(_QUOTED.fullmatch, cells))

        def unquoted(cell: str) -> str:
            match = _QUOTED.fullmatch(cell)
            if not match or not (all_are_quoted or '""' in match[1]):
                return cell
            self._explain("removing the quotation marks that a spreadsheet put around cells")
            return match[1].replace('""', '"')

        for number, line in enumerate(self._lines(), start=1):
            yield number, [unquoted(c) if c[:1] == '"' else c for c in line.split("\t")]

    def _csv_rows(self, separator: str) -> Iterator[_Row]:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CSV_FIELD))
        lines = (f"{line}\n" for line in self._lines())
        reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{self.path}, line {start}: broken CSV ({error}). Put the field in quotation "
                "marks, and double those inside it."
            ) from None

    def _table_pairs(self, rows: Iterator[_Row], skip_first: bool) -> Iterator[Pair | Dropped]:
        head = list(itertools.islice(rows, int(skip_first), _ROWS_INSPECTED))
        header_line, columns, width = self._layout(head)
        for line, cells in itertools.chain(head, rows):
            if line == header_line:
                continue
            if not _width(cells):
                yield Dropped("empty", line)
            elif line < header_line:
                yield Dropped("above_header", line)
            elif len(cells) <= max(columns):
                yield Dropped("missing_column", line)
            elif _width(cells) > width:  # A stray separator has shifted the cells.
                yield Dropped("extra_column", line)
            else:
                yield pair(line, cells[columns[0]], cells[columns[1]])

    def _layout(self, head: Sequence[_Row]) -> tuple[int, list[int], int]:
        """The header's line (0 for none), the two columns from 0, and the table's width."""
        filled = [(line, cells) for line, cells in head if _width(cells)]
        for line, cells in filled[:_LAST_HEADER_ROW]:
            if columns := self._named(cells):
                self._targets_name = cells[columns[1]]
                return line, columns, _width(cells)
        if not filled:
            return 0, [0, 1], 2
        widths = collections.Counter(_width(cells) for _, cells in filled if _width(cells) > 1)
        width = widths.most_common(1)[0][0] if widths else max(len(cells) for _, cells in filled)
        if width < 2 and self.has_inputs:
            raise UserError(
                f"{self.path} has only one column. Separate inputs from targets by a tab or a "
                "comma, or give two files as --train_inputs and --train_targets."
            )
        first_line, first = filled[0]
        columns = self._numbered(first, width)
        if _find(first, _POSSIBLE_NAMES):
            self._targets_name = first[columns[1]] if columns[1] < len(first) else ""
            return first_line, columns, width
        self._explain(f"no header is recognised, so line {first_line} is data: {first!r:.120}")
        return 0, columns, width

    def _named(self, cells: Sequence[str]) -> list[int]:
        """The two columns, if these cells are a header that names them."""
        if self.inputs_column is not None and self.targets_column is not None:
            return next(iter(_find(cells, ([self.inputs_column], [self.targets_column]))), [])
        if usual := _find(cells, _USUAL_NAMES):
            return usual[0]
        if len(possible := _find(cells, _POSSIBLE_NAMES)) > 1:
            raise self._unclear_columns(cells)
        for inputs, targets in possible:
            self._explain(
                f"reading inputs from {cells[inputs]!r} and targets from {cells[targets]!r}"
            )
        return possible[0] if possible else []

    def _numbered(self, first_row: Sequence[str], width: int) -> list[int]:
        """The columns of a table whose header, if it has one, does not name them."""
        if self.inputs_column is None and width == 2:
            return [0, 1]
        numbers = [str(self.inputs_column), str(self.targets_column)]
        if all(number.isdecimal() and 1 <= int(number) <= width for number in numbers):
            return [int(number) - 1 for number in numbers]
        raise self._unclear_columns(first_row)

    def _json_pairs(self) -> Iterator[Pair | Dropped]:
        keys: list[str] = []
        for line, text in enumerate(self._lines(), start=1):
            row = _json_object(text)
            if row is None:
                if not keys and text.lstrip().startswith("["):
                    raise UserError(
                        f"{self.path} holds a JSON array. Write one object to a line instead."
                    )
                yield Dropped("invalid_json" if text.strip() else "empty", line)
                continue
            keys = keys or self._json_keys(list(row))
            self._targets_name, values = keys[1], [row.get(key) for key in keys]
            if any(value is None for value in values):
                yield Dropped("missing_column", line)
            elif any(_is_not_text(value) for value in values):
                yield Dropped("not_text", line)
            else:
                yield pair(line, str(values[0]), str(values[1]))

    def _json_keys(self, keys: list[str]) -> list[str]:
        """The two keys to read, judged by the first object."""
        if columns := self._named(keys):
            return [keys[column] for column in columns]
        if self.inputs_column in keys or self.targets_column in keys:  # This row lacks the other.
            return [str(self.inputs_column), str(self.targets_column)]
        chosen = [keys[column] for column in self._numbered(keys, len(keys))]
        self._explain(f"reading inputs from {chosen[0]!r} and targets from {chosen[1]!r}")
        return chosen

    def _unclear_columns(self, first_row: Sequence[str]) -> UserError:
        wanted = f"the columns {self.inputs_column!r} and {self.targets_column!r}"
        return UserError(
            f"Cannot find {wanted if self.inputs_column else 'inputs and targets'} in {self.path}, "
            f"which begins {list(first_row)!r:.200}. Give --inputs_column and --targets_column, "
            "as names or as numbers from 1."
        )

    def _explain(self, guess: str) -> None:
        if guess not in self._explained:
            _log.info("%s: %s", self.path, guess)
        self._explained.add(guess)


def _find(cells: Sequence[str], names: Sequence[Sequence[str]]) -> list[list[int]]:
    """Each pair of columns that has a name from each group, ignoring case and spacing."""
    plain = [_plain(cell) for cell in cells]
    found = [[plain.index(n) for n in map(_plain, group) if n in plain] for group in names]
    pairs = (list(pair) for pair in itertools.product(*found))
    return [pair for pair in pairs if pair[0] != pair[1] or names[0] == names[1]]


def _plain(name: str) -> str:
    return "_".join(name.strip('" ').casefold().split())


def _width(cells: Sequence[str]) -> int:
    """How many cells there are up to the last that is filled."""
    return max((i for i, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def _separator(head: Sequence[str], suffixes: set[str]) -> str:
    """The separator that gives most rows the same number of cells."""
    if suffixes & {".tsv", ".tab"} and any("\t" in line for line in head):
        return "\t"
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in head]

    def regular_rows(separator: str) -> int:
        counts = collections.Counter(line.count(separator) for line in unquoted)
        return max((rows for count, rows in counts.items() if count), default=0)

    # Prose has commas in some lines, so only a file called CSV may be irregular.
    best = max("\t;|,", key=regular_rows)
    is_clear = ".csv" in suffixes or regular_rows(best) > 0.9 * len(head)
    return best if is_clear else "\t"


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        # Numbers stay as they were written: 1.10 is not 1.1.
        value = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _is_not_text(value: Any) -> bool:
    return not isinstance(value, str) or re.search("[\ud800-\udfff]", value) is not None
