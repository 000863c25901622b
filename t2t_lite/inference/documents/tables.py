"""Adds a column of outputs to a table: CSV, TSV, JSON records, XLSX or Parquet."""

import collections
import io
import itertools
import json
import logging
import re
from collections.abc import Callable, Mapping

from t2t_lite import extras
from t2t_lite.data_generators.sources import delimited, workbooks
from t2t_lite.data_generators.sources.columns import Table
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.data_generators.sources.tables import TableFile, open_table
from t2t_lite.errors import UserError
from t2t_lite.inference.documents import editing, text_file
from t2t_lite.inference.documents.editing import Edit
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store import remote

_Cells = Mapping[int, str]  # The new column, by the line of each row.

_log = logging.getLogger(__name__)


def add_column(file: TableFile, decode: editing.Decode) -> bytes:
    """The table with the outputs of its `inputs_column` in a last column, named `output`."""
    table = open_table(file)
    if table.file_format not in _WRITERS:
        raise UserError(f"{file.path} is {table.description}, which has no columns to add one to.")
    rows = list(table.pairs)
    sources = [MarkedText(row.inputs, row.line) for row in rows if isinstance(row, Pair)]
    for row in rows:
        if not isinstance(row, Pair) and row.reason not in ("empty", "above_header"):
            _log.warning(
                "%s, line %d: this row gets no output (%s).", file.path, row.line, row.reason
            )
    names = ("output" + f"_{n}" * (n > 1) for n in itertools.count(1))
    name = next(name for name in names if name not in table.names)
    cells = dict(zip((source.line for source in sources), decode(sources), strict=True))
    return _WRITERS[table.file_format](file, table, name, cells)


def _write_delimited(file: TableFile, table: Table, name: str, cells: _Cells) -> bytes:
    """Appends to the last line of each row, so that its quoting stays."""
    source, delimiter = text_file.read(file.path, file.encoding), table.delimiter
    rows = list(delimited.read_rows(file.path, file.encoding, table.file_format, delimiter).rows)
    text_lines, cells = (
        source.text.removesuffix("\n").split("\n"),
        {**cells, table.header_line: name},
    )
    sizes = collections.Counter(len(row) for line, row in rows if line in cells)
    width = max(sizes, default=0)
    ends = [line for line, _ in rows[1:]] + [len(text_lines) + 1]
    for (line, row), end in zip(rows, ends, strict=False):
        if line >= table.header_line and any(row):
            cell = cells.get(line, "")
            is_special = re.search('^"|[\r\n]' if table.file_format == "tsv" else '["\r\n]', cell)
            if is_special or delimiter in cell:
                cell = '"' + cell.replace('"', '""') + '"'
            text_lines[end - 2] += delimiter * max(width + 1 - len(row), 1) + cell
    return source.encode("\n".join(text_lines) + "\n" * source.text.endswith("\n"))


def _write_json(file: TableFile, table: Table, name: str, cells: _Cells) -> bytes:
    """Adds a field before the closing brace of each record."""
    source = text_file.read(file.path, file.encoding)
    text, ends = source.text, []
    if text.lstrip().startswith("["):
        decoder, place = json.JSONDecoder(), text.index("[")
        while (start := re.compile(r"\s*[\[,]\s*(?=[^\]\s])").match(text, place)) is not None:
            ends.append(place := decoder.raw_decode(text, start.end())[1])
    else:
        ends = [line.start() + len(line[0].rstrip()) for line in re.finditer("(?m)^.*", text)]
    edits = []
    for number, cell in cells.items():
        place = ends[number - 1] - 1
        while text[place - 1].isspace():
            place -= 1
        edits.append(Edit(place, place, f", {json.dumps({name: cell}, ensure_ascii=False)[1:-1]}"))
    return source.encode(editing.apply(text, edits))


def _write_workbook(file: TableFile, table: Table, name: str, cells: _Cells) -> bytes:
    library = extras.require("openpyxl", "tables", "A workbook")
    with remote.for_reading(file.path).open("rb") as stream:
        book = library.load_workbook(stream, rich_text=True)
    sheet = workbooks.choose_sheet(book, file.sheet, file.path)
    column = 1 + max(x.column for row in sheet.iter_rows() for x in row if x.value is not None)
    for line, text in {**cells, table.header_line: name}.items():
        if line:
            cell = sheet.cell(line, column, library.cell.cell.ILLEGAL_CHARACTERS_RE.sub("", text))
            cell.data_type = "s"  # Or an output that begins with `=` would be a formula.
    book.save(content := io.BytesIO())
    return content.getvalue()


def _write_parquet(file: TableFile, table: Table, name: str, cells: _Cells) -> bytes:
    arrow = extras.require("pyarrow", "tables", "A Parquet file")
    parquet = extras.require("pyarrow.parquet", "tables", "A Parquet file")
    records = parquet.read_table(remote.for_reading(file.path))
    column = arrow.array([cells.get(row + 1) for row in range(len(records))], arrow.string())
    parquet.write_table(records.append_column(name, column), content := io.BytesIO())
    return content.getvalue()


_WRITERS: dict[str, Callable[[TableFile, Table, str, _Cells], bytes]] = {
    **dict.fromkeys(["csv", "tsv"], _write_delimited),
    **dict.fromkeys(["json", "jsonl"], _write_json),
    "xlsx": _write_workbook,
    "parquet": _write_parquet,
}
