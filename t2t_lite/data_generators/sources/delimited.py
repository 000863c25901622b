"""The rows of a TSV or CSV file, as spreadsheets and programs write them."""

import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from t2t_lite import limits
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_CELL = rf'(?:{_QUOTED.pattern}|[^"\t\n][^\t\n]*+|)'
_WHOLE_ROW = re.compile(rf"{_CELL}(?:\t{_CELL})*+")
_UNCLOSED = re.compile(r'(?:^|\t)"(?:[^"]|"")*+$')
_MOST_LINES_IN_A_CELL = 100


def rows(
    path: StrPath, encoding: str, head: Sequence[str], explain: Callable[[str], None]
) -> Iterator[Row]:
    """`head` is the first lines that are not blank."""
    suffixes, lines = set(Path(str(path).lower()).suffixes), read_lines(path, encoding)
    declared = re.fullmatch(r'"?sep=([^"\r])"?', head[0]) if head else None  # Excel reads this.
    separator = declared[1] if declared else _separator(head, suffixes)
    if separator == "\t" and ".csv" not in suffixes:
        found = _tsv_rows(lines, head, explain)
    else:
        found = _csv_rows(lines, separator, path)
    return itertools.islice(found, int(bool(declared)), None)


def _separator(head: Sequence[str], suffixes: set[str]) -> str:
    """The separator that gives most rows the same number of cells."""
    if suffixes & {".tsv", ".tab"} and any("\t" in line for line in head):
        return "\t"
    quoted = r'"[^"]*+"?' if ".csv" in suffixes else r'"[^"\n]*"'  # A CSV's cells may span lines.
    unquoted = re.sub(quoted, "", "\n".join(head)).split("\n")

    def regular_rows(separator: str) -> int:
        counts = collections.Counter(line.count(separator) for line in unquoted)
        return max((rows for count, rows in counts.items() if count), default=0)

    # Prose has commas in some lines, so only a file called CSV may be irregular.
    best = max("\t;|,", key=regular_rows)
    is_clear = ".csv" in suffixes or regular_rows(best) > 0.9 * len(head)
    return best if is_clear else "\t"


def _csv_rows(lines: Iterator[str], separator: str, path: StrPath) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CHARACTERS))
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=separator != " ")
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {start}: broken CSV ({error}). Put the field in quotation marks, and "
            "double those inside it."
        ) from None


def _tsv_rows(
    lines: Iterator[str], head: Sequence[str], explain: Callable[[str], None]
) -> Iterator[Row]:
    """A sentence may well be in quotation marks, so they go only where a program added them."""
    are_added = _has_added_marks([cell for line in head for cell in line.split("\t") if cell])
    tabs = collections.Counter(line.count("\t") for line in head if "\t" in line).most_common(1)

    def unquoted(cell: str) -> str:
        match = _QUOTED.fullmatch(cell)
        if not match or not (are_added or '""' in match[1]):
            return cell
        explain("removing the quotation marks that a spreadsheet put around cells")
        return match[1].replace('""', '"')

    ahead: collections.deque[str] = collections.deque()
    number = 1
    while (line := ahead.popleft() if ahead else next(lines, None)) is not None:
        parts = [line]
        if '"' in line and tabs and _UNCLOSED.search(line):
            ahead.extend(itertools.islice(lines, _MOST_LINES_IN_A_CELL - len(ahead)))
            parts += [ahead.popleft() for _ in range(_further_lines(line, ahead, tabs[0][0]))]
        if len(parts) > 1:
            explain("reading cells in quotation marks that span lines")
            yield number, _strict_cells("\n".join(parts))
        else:
            yield number, [unquoted(c) if c[:1] == '"' else c for c in line.split("\t")]
        number += len(parts)


def _has_added_marks(cells: Sequence[str]) -> bool:
    """Some programs put them around every cell, and Excel around just those with a comma."""
    quoted = [bool(_QUOTED.fullmatch(cell)) for cell in cells]
    needing = ["," in cell or '"' in cell[1:-1] for cell in cells]
    return all(quoted) or (any(quoted) and quoted == needing)


def _further_lines(line: str, ahead: Sequence[str], tabs: int) -> int:
    """How many complete its row. A line that is a row by itself is never swallowed."""
    text, whole_rows = line, int(line.count("\t") >= tabs)
    for count, following in enumerate(ahead, start=1):
        text, whole_rows = f"{text}\n{following}", whole_rows + (following.count("\t") >= tabs)
        if whole_rows > 1 or len(text) > limits.CHARACTERS:
            break
        if '"' in following and _WHOLE_ROW.fullmatch(text):
            return count if len(_strict_cells(text)) == tabs + 1 else 0
    return 0


def _strict_cells(row: str) -> list[str]:
    cells = re.finditer(rf"{_CELL}\t", f"{row}\t")
    return [cell[0][:-1] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]
