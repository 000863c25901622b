"""Pairs of texts from one file: TSV, CSV, JSON Lines, XLSX, Parquet or TMX."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.sources import columns, delimited, lines, parquet, tmx, workbooks
from t2t_lite.data_generators.sources.delimited import Row
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, PairSource, pair, parts_of
from t2t_lite.data_generators.sources.plain_text import json_object
from t2t_lite.data_generators.sources.survey import Side
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_ROWS_INSPECTED = 100
_LAST_HEADER_ROW = 10
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
_TMX = re.compile(rb"[\x80-\xff\s]*(<!--.*?-->\s*|<[?!][^>]*>\s*|\]>\s*)*+<tmx\b", re.DOTALL)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?(\s+[-+]?[\d.,]+%?)+\s*", re.IGNORECASE)

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class TableFile:
    """A file with a pair in each row. Its content tells what kind it is.

    A column is given by its name in the header, or by its number from 1; in TMX, by its language.
    With neither given, the usual names are looked for (`inputs`, `source`; `targets`, `target` and
    so on), and failing that a table of two columns is read in order. With `targets_column` alone,
    the table is text for a language model. A workbook with several needs its `sheet` named.
    """

    path: StrPath
    inputs_column: str | None = None
    targets_column: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    has_inputs: bool = dataclasses.field(default=True, init=False)

    def __post_init__(self) -> None:
        if self.inputs_column is not None and self.targets_column is None:
            raise UserError("Give both --inputs_column and --targets_column, or neither.")
        if self.inputs_column is None and self.targets_column is not None:
            self.has_inputs, self.inputs_column = False, self.targets_column
        given = [str(x) for x in (self.inputs_column, self.targets_column) if x is not None]
        self._columns = columns.Columns(self.path, given, self._explain)
        self._explained: set[str] = set()
        self._is_tmx = False

    def _type_of(self, feature: str, side: Side) -> str:
        if feature == "inputs":
            return side.type_of_files() or "text"
        name = columns.plain(self._columns.names[1]) if self._columns.names else ""
        if name == "score" and side.are_numbers(share=0.5):
            return "number"
        is_text = self._is_tmx or name in columns.TEXT_NAMES
        return "text" if is_text else side.type_of_column(name in columns.LABEL_NAMES)

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        start = lines.first_bytes(self.path)
        if start.startswith(lines.ZIP):
            return self._row_pairs(workbooks.rows(self.path, self.sheet), has_separators=False)
        if self.sheet is not None:
            raise UserError(f"{self.path} is no XLSX workbook. Drop --sheet.")
        if start.startswith(lines.PARQUET):
            return self._object_pairs(parquet.objects(self.path))
        if _TMX.match(start.replace(b"\0", b"")):
            self._is_tmx = True
            return tmx.pairs(self.path, self._columns)
        head = [line for line in itertools.islice(self._lines(), _ROWS_INSPECTED) if line.strip()]
        if head and re.match(r"\s*<(\?xml|!doctype|html)\b", head[0], re.IGNORECASE):
            raise UserError(f"{self.path} is XML or HTML, but no TMX. Save it as CSV or TMX.")
        if head and re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", head[0]):
            raise UserError(
                f"{self.path} holds a JSON array, or JSON over several lines. Write one object to "
                "a line instead."
            )
        is_called_json = bool(_JSON_SUFFIXES & set(Path(str(self.path).lower()).suffixes))
        if head and (json_object(head[0]) or (is_called_json and "{" in "".join(head))):
            return self._object_pairs(map(_object_or_fault, self._lines()))
        return self._row_pairs(delimited.rows(self.path, self.encoding, head, self._explain))

    def _lines(self) -> Iterator[str]:
        return lines.read_lines(self.path, self.encoding)

    def _row_pairs(
        self, rows: Iterator[Row], has_separators: bool = True
    ) -> Iterator[Pair | Dropped]:
        head = list(itertools.islice(rows, _ROWS_INSPECTED))
        header_line, (left, right), width = self._layout(head)
        header = dict(head).get(header_line)
        sizes = collections.Counter(len(cells) for _, cells in head if _width(cells))
        usual_size = max(width, len(header or ()), *(size for size, _ in sizes.most_common(1)))
        for line, cells, is_last in _with_last(itertools.chain(head, rows)):
            filled = _width(cells)
            # Where the last column is empty, a stray separator shows only in the count of cells.
            has_more = has_separators and len(cells) > usual_size and filled > max(left, right) + 1
            if line == header_line:
                continue
            if not filled:
                yield Dropped("empty", line)
            elif line < header_line:
                yield Dropped("above_header", line)
            elif cells == header:
                yield Dropped("repeated_header", line)
            elif is_last and header and _TOTAL.fullmatch(" ".join(cells)):
                yield Dropped("total_row", line)
            elif len(cells) <= max(left, right):
                yield Dropped("missing_column", line)
            elif filled > width or has_more:  # A stray separator has shifted the cells.
                yield Dropped("extra_column", line)
            elif cells[left] in _SPREADSHEET_ERRORS or cells[right] in _SPREADSHEET_ERRORS:
                yield Dropped("spreadsheet_error", line)
            else:
                yield pair(line, cells[left], cells[right])

    def _layout(self, head: Sequence[Row]) -> tuple[int, list[int], int]:
        """The header's line (0 for none), the two columns from 0, and the table's width."""
        filled = [(line, cells) for line, cells in head if _width(cells)]
        if not filled:
            return 0, [0, 1], 2
        widths = collections.Counter(_width(cells) for _, cells in filled if _width(cells) > 1)
        width = widths.most_common(1)[0][0] if widths else max(len(cells) for _, cells in filled)
        first_line, first = next((row for row in filled if _width(row[1]) >= width), filled[0])
        headers = filled[:_LAST_HEADER_ROW]
        if self._columns.are_numbers:  # A row of data may well hold them, as its id.
            headers = [] if self._columns.are_places(width) else [(first_line, first)]
        for line, cells in headers:
            if found := self._columns.named(cells):
                self._columns.names = [cells[column] for column in found]
                return line, found, _width(cells)
        if width < 2 and self.has_inputs:
            raise UserError(
                f"{self.path} has only one column. Separate inputs from targets by a tab or a "
                "comma, or give two files as --train_inputs and --train_targets."
            )
        found = self._columns.numbered(first, width)
        if len(first) >= width and columns.is_header(first):
            self._columns.names = [first[column] for column in found]
            return first_line, self._columns.explained(first, found), width
        self._explain(f"no header is recognised, so line {first_line} is data: {first!r:.120}")
        return 0, found, width

    def _object_pairs(self, objects: Iterable[dict | str]) -> Iterator[Pair | Dropped]:
        """In place of an object may stand the reason why a line is none."""
        keys: list[str] = []
        for line, nested in enumerate(objects, start=1):
            if isinstance(nested, str):
                yield Dropped(nested, line)
                continue
            row = _flattened(nested)
            keys = keys or self._keys(list(row))
            self._columns.names, values = keys, [row.get(key) for key in keys]
            if any(value is None for value in values):
                yield Dropped("missing_column", line)
            elif not all(map(_is_text, values)):
                yield Dropped("not_text", line)
            else:
                yield pair(line, str(values[0]), str(values[1]))

    def _keys(self, keys: list[str]) -> list[str]:
        """The two to read, judged by the first object."""
        found, given = self._columns.named(keys), self._columns.given
        if not found and set(given) & set(keys):  # This row lacks the other.
            return given
        found = found or self._columns.explained(keys, self._columns.numbered(keys, len(keys)))
        return [keys[column] for column in found]

    def _explain(self, guess: str) -> None:
        if guess not in self._explained:
            _log.info("%s: %s", self.path, guess)
        self._explained.add(guess)


def check_order(sources: Iterable[PairSource]) -> None:
    """Refuses tables of which one has as inputs what another has as targets. Read them first."""
    seen: dict[str, tuple[int, StrPath]] = {}
    for table in (x for source in sources for x in parts_of(source) if isinstance(x, TableFile)):
        names = [columns.plain(name) for name in table._columns.names]
        for side, name in enumerate(names if len(set(names)) == 2 else ()):
            earlier_side, path = seen.setdefault(name, (side, table.path))
            if name and side != earlier_side:
                raise UserError(
                    f"{path} and {table.path} have {name!r} on opposite sides. Give "
                    "--inputs_column and --targets_column, as names."
                )


def _width(cells: Sequence[str]) -> int:
    """How many cells there are up to the last that is filled."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _with_last(rows: Iterable[Row]) -> Iterator[tuple[int, list[str], bool]]:
    """Tells of each row whether it is the last that is filled. Empty ones may overtake it."""
    held = None
    for row in rows:
        if not _width(row[1]):
            yield *row, False
            continue
        if held:
            yield *held, False
        held = row
    if held:
        yield *held, True


def _object_or_fault(line: str) -> dict | str:
    found = json_object(line)
    return found if found is not None else "invalid_json" if line.strip() else "empty"


def _flattened(row: dict) -> dict[str, Any]:
    """`{"translation": {"en": x}}` becomes `{"translation.en": x}`."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        is_nested = isinstance(value, dict) and value
        flat |= {f"{key}.{name}": x for name, x in value.items()} if is_nested else {key: value}
    return flat


def _is_text(value: Any) -> bool:
    if isinstance(value, str):
        return not re.search("[\ud800-\udfff]", value)
    return type(value) in (int, float) and value == value  # NaN stands for a missing value.
