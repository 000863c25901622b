"""Pairs from tables that are rows of cells: CSV, TSV and XLSX."""

import collections
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from t2t_lite.data_generators.sources import columns
from t2t_lite.data_generators.sources.columns import ColumnChooser, Selection, Table
from t2t_lite.data_generators.sources.delimited import Row
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, join_cells, make_pair
from t2t_lite.errors import UserError

_ROWS_INSPECTED = 100
_MAX_HEADER_ROW = 10
_SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?(\s+[-+]?[\d.,]+%?)+\s*", re.IGNORECASE)


def open_rows(
    description: str, rows: Iterator[Row], chooser: ColumnChooser, header: str, is_delimited: bool
) -> Table:
    """Finds the header and the columns in the first rows. `header` is `auto`, `yes` or `no`."""
    head = list(itertools.islice(rows, _ROWS_INSPECTED))
    filled = [row for row in head if _width(row[1])]
    if not filled:
        if any(_width(cells) for _, cells in rows):
            raise UserError(f"{chooser.path} begins with {len(head)} blank rows. Remove them.")
        return Table.empty(description, len(head))
    widths = collections.Counter(_width(cells) for _, cells in filled if _width(cells) > 1)
    width = max(widths, key=widths.__getitem__, default=max(len(cells) for _, cells in filled))
    first = next((row for row in filled if _width(row[1]) >= width), filled[0])  # Below any title.

    candidates = [] if header == "no" else _header_candidates(head, first, width, chooser)
    line, names = next((row for row in candidates if chooser.by_name(row[1])), (0, []))
    if selection := chooser.by_name(names):
        width = _width(names)
    else:
        if width < 2 and len(set(chooser.given)) != 1:
            raise UserError(
                f"{chooser.path} has only one column, read as {description}. Give "
                f"{'its --delimiter, or ' * is_delimited}two files as --train_inputs and "
                "--train_targets."
            )
        selection = chooser.by_position(first[1], width, is_data=header == "no")
        below = [cells for line, cells in filled if line > first[0]]
        is_header = header == "yes" or (header == "auto" and columns.is_header(first[1], below))
        line, names = first if is_header else (0, [])

    description += f", header on line {line}" if line else ", no header"
    if header == "auto" and not (line and chooser.given):
        description += f" (if that is wrong, give --header={'no' if line else 'yes'})"
    # Where the last column is empty, a stray delimiter shows only in the number of cells.
    sizes = collections.Counter(len(cells) for _, cells in filled)
    usual_size = max(width, len(names), max(sizes, key=sizes.__getitem__)) if is_delimited else None
    pairs = _pairs(itertools.chain(head, rows), (line, names), selection, width, usual_size)
    return Table(description, (names + [""] * width)[:width], selection, pairs, header_line=line)


def _header_candidates(
    head: Sequence[Row], first: Row, width: int, chooser: ColumnChooser
) -> Iterator[Row]:
    """The rows that may be a header that names the columns. `first` is the first of full width.

    Further down, `output,input` may well be a pair of opposites. So such a row counts only if the
    user named its cells, if they are jargon, or if a blank row sets it apart from a preamble.
    """
    if chooser.are_numbers:  # A row of data may well hold them, as its id.
        yield from [] if chooser.are_positions(width) else [first]
        return
    is_blank = [False, *(not _width(cells) for _, cells in head), True]
    places = [i for i in range(len(head)) if not is_blank[i + 1]][:_MAX_HEADER_ROW]
    for i in places:
        line, cells = head[i]
        if line <= first[0] or chooser.given or columns.has_jargon(cells):
            yield line, cells
        elif is_blank[i] and not is_blank[i + 2]:
            selection = chooser.by_name(cells)
            if selection and (width > 2 or selection.inputs < selection.targets):
                yield line, cells


def _pairs(
    rows: Iterable[Row], header: Row, selection: Selection, width: int, usual_size: int | None
) -> Iterator[Pair | Dropped]:
    header_line, names = header
    used = selection.inputs + selection.targets
    used_cells, needed = operator.itemgetter(*used), max(used) + 1
    inputs, targets = map(_cell_getter, selection)
    for line, cells, filled, is_last in _measure(rows):
        if line == header_line:
            continue
        if not filled:
            yield Dropped("empty", line)
        elif line < header_line:
            yield Dropped("above_header", line)
        elif cells == names:
            yield Dropped("repeated_header", line)
        elif is_last and names and _TOTAL.fullmatch(" ".join(cells)):
            yield Dropped("total_row", line)
        elif len(cells) < needed:
            yield Dropped("missing_column", line)
        elif filled > width or (filled > needed and usual_size and len(cells) > usual_size):
            yield Dropped("extra_column", line)  # A stray delimiter has shifted the cells.
        elif not _SPREADSHEET_ERRORS.isdisjoint(used_cells(cells)):
            yield Dropped("spreadsheet_error", line)
        else:
            yield make_pair(line, inputs(cells), targets(cells))


def _cell_getter(indices: Sequence[int]) -> Callable[[list[str]], str]:
    get = operator.itemgetter(*indices)
    return get if len(indices) == 1 else lambda cells: join_cells(get(cells))


def _width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _measure(rows: Iterable[Row]) -> Iterator[tuple[int, list[str], int, bool]]:
    """Adds each row's width, and whether it is the last with content. Blank rows may come early."""
    held = None
    for line, cells in rows:
        if not (width := _width(cells)):
            yield line, cells, 0, False
            continue
        if held:
            yield *held, False
        held = line, cells, width
    if held:
        yield *held, True
