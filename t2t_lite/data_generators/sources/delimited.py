"""The rows of a CSV or TSV file, as spreadsheets and programs write them."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from t2t_lite import limits
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

Row = tuple[int, list[str]]  # The line on which the row starts, and its cells.

_DELIMITERS = "\t;|,"
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_LINES_INSPECTED = 100
_MAX_LINES_PER_CELL = 100
_CLEAR_MAJORITY = 0.9


class Delimited(NamedTuple):
    """A file's rows, and its dialect: `TSV`, `CSV`, or `text` if its delimiter is longer."""

    dialect: str
    delimiter: str
    rows: Iterator[Row]


def read_rows(
    path: StrPath, encoding: str, file_format: str | None, delimiter: str | None
) -> Delimited:
    """`file_format` is csv, tsv or None."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.CHARACTERS))
    lines = read_lines(path, encoding)
    start = list(itertools.islice(lines, _LINES_INSPECTED))
    head, lines = [line for line in start if line.strip()], itertools.chain(start, lines)
    declared = re.fullmatch(r'"?sep=([^"\r])"?', head[0]) if head else None  # Excel reads this.
    delimiter = delimiter or (declared[1] if declared else _infer_delimiter(head, file_format))
    rows: Iterator[Row]
    if len(delimiter) > 1:
        name, rows = "text", enumerate((line.split(delimiter) for line in lines), start=1)
    elif file_format == "tsv" or (delimiter == "\t" and file_format is None):
        name, rows = "TSV", _tsv_rows(lines, delimiter, head)
    else:
        name, rows = "CSV", _csv_rows(lines, delimiter, path)
    if declared:
        rows = (row for row in rows if row[0] != start.index(head[0]) + 1)
    return Delimited(name, delimiter, rows)


def _infer_delimiter(head: Sequence[str], file_format: str | None) -> str:
    """The format's own delimiter if it fits, or else the one that splits the rows most evenly."""
    if file_format == "tsv":
        return "\t"
    is_csv = file_format == "csv"
    quoted = r'"[^"]*+"?' if is_csv else r'"[^"\n]*"'  # A CSV's cells may span lines.
    rows = re.sub(quoted, "", "\n".join(head)).split("\n")
    even_rows = {}
    for delimiter in _DELIMITERS:
        counts = collections.Counter(row.count(delimiter) for row in rows if delimiter in row)
        even_rows[delimiter] = max(counts.values(), default=0)
    best = max(_DELIMITERS, key=even_rows.__getitem__)
    if is_csv:  # In much of Europe, spreadsheets save CSV with semicolons.
        share = _CLEAR_MAJORITY if "," in rows[0] else 1
        return "," if even_rows[","] >= share * even_rows[best] else best
    # Prose has commas in some lines, which does not make it CSV.
    is_tabbed = sum("\t" in line for line in head) > _CLEAR_MAJORITY * len(head)
    return best if even_rows[best] > _CLEAR_MAJORITY * len(head) and not is_tabbed else "\t"


def _csv_reader(lines: Iterable[str], delimiter: str, skips_spaces: bool = False) -> Any:
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=skips_spaces)


def _csv_rows(lines: Iterator[str], delimiter: str, path: StrPath) -> Iterator[Row]:
    reader, start = _csv_reader(lines, delimiter, skips_spaces=delimiter != " "), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {start}: broken CSV ({error}). Put the field in quotation marks, and "
            "double those inside it. If the file is not CSV, give --file_format."
        ) from None


def _tsv_rows(lines: Iterator[str], tab: str, head: Sequence[str]) -> Iterator[Row]:
    """Splits at each tab, and removes quotation marks only where a program must have added them.

    In most TSV corpora `"` is text, but pandas and spreadsheets quote cells as in CSV.
    """
    is_quoted = _is_quoted_throughout([cell for line in head for cell in line.split(tab) if cell])
    widths = collections.Counter(  # A line counts for its width under either reading.
        width
        for line in head
        for width in sorted({len(_parse_as_csv([line], tab)[0]), line.count(tab) + 1})
        if width > 1
    )
    width = max(widths, key=widths.__getitem__, default=1)

    def unquote(cell: str) -> str:
        match = _QUOTED.fullmatch(cell)
        return match[1].replace('""', '"') if match and (is_quoted or '""' in match[1]) else cell

    ahead: collections.deque[str] = collections.deque()
    number = 1
    while (line := ahead.popleft() if ahead else next(lines, None)) is not None:
        cells, count = line.split(tab), 1
        if '"' in line:
            is_open = any(cell[:1] == '"' and not _QUOTED.fullmatch(cell) for cell in cells)
            cells = [unquote(cell) if cell[:1] == '"' else cell for cell in cells]
            if is_open:
                ahead.extend(itertools.islice(lines, _MAX_LINES_PER_CELL - len(ahead)))
                cells, count = _quoted_row([line, *ahead], tab, width) or (cells, 1)
                for _ in range(count - 1):
                    ahead.popleft()
        yield number, cells
        number += count


def _quoted_row(lines: Sequence[str], tab: str, width: int) -> tuple[list[str], int] | None:
    """The row that starts here and its number of lines, if only CSV's quoting makes it fit.

    A sentence may open a quotation that a later one closes, so sound rows are not swallowed.
    """
    cells, count = _parse_as_csv(lines, tab)
    widths = [line.count(tab) + 1 for line in lines[:count]]
    is_unsound = max(widths[0], widths[-1]) > width or (count > 1 and widths.count(width) <= 1)
    return (cells, count) if len(cells) == width > 1 and is_unsound else None


def _parse_as_csv(lines: Iterable[str], delimiter: str) -> tuple[list[str], int]:
    """The cells of the first row, or none if its quoting is broken; and how many lines it spans."""
    reader = _csv_reader(lines, delimiter)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], 1


def _is_quoted_throughout(cells: Sequence[str]) -> bool:
    """Some programs quote every cell, and Excel just those with a comma or a quotation mark."""
    quoted = [bool(_QUOTED.fullmatch(cell)) for cell in cells]
    needing = ["," in cell or '"' in cell[1:-1] for cell in cells]
    return all(quoted) or (any(quoted) and quoted == needing)
