"""`TableFile`: pairs from one file of TSV, CSV, JSON, XLSX, Parquet, TMX, PO or XLIFF."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence

from t2t_lite.data_generators.sources import (
    delimited,
    json_records,
    parquet,
    po,
    tmx,
    workbooks,
    xliff,
)
from t2t_lite.data_generators.sources.columns import ColumnChooser, Table
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.file_formats import FORMATS, infer_format
from t2t_lite.data_generators.sources.languages import parse_language
from t2t_lite.data_generators.sources.pairs import Pair, PairSource, join_cells, parts_of
from t2t_lite.data_generators.sources.record_tables import open_records
from t2t_lite.data_generators.sources.row_tables import open_rows
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath

HEADER_CHOICES = ("auto", "yes", "no")

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class TableFile:
    """A file with one pair in each row or record.

    The options are the flags of `t2t-datagen`, which docs/data.md describes. A column is a name in
    the header, a number from 1, or in TMX a language; `A,B` joins two with a space. By default the
    usual names are looked for. With `targets_column` alone, it is text for a language model.
    """

    path: StrPath
    inputs_column: str | None = None
    targets_column: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    file_format: str | None = None
    delimiter: str | None = None
    header: str = "auto"
    has_inputs: bool = dataclasses.field(default=True, init=False)

    def __post_init__(self) -> None:
        if self.inputs_column is not None and self.targets_column is None:
            raise UserError("Give both --inputs_column and --targets_column, or neither.")
        if self.inputs_column is None and self.targets_column is not None:
            self.has_inputs, self.inputs_column = False, self.targets_column
        if self.file_format not in (None, *FORMATS):
            raise UnknownNameError("file format", self.file_format, FORMATS)
        if self.header not in HEADER_CHOICES:
            raise UnknownNameError("value of header", self.header, HEADER_CHOICES)
        if self.delimiter in ("tab", r"\t"):
            self.delimiter = "\t"
        if set(self.delimiter or "") & set('"\r\n'):
            raise UserError("--delimiter cannot hold a quotation mark or a line end. Give another.")

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        return open_table(self).pairs


def open_table(file: TableFile) -> Table:
    """Reads the start of a table, to find its format, header and columns."""
    path, encoding = file.path, file.encoding
    found = file.file_format or infer_format(path, encoding, bool(file.delimiter))
    is_delimited = found in (None, "tsv", "csv")
    for flag, is_meaningless in {
        "sheet": file.sheet is not None and found != "xlsx",
        "delimiter": file.delimiter and not is_delimited,
        "header": file.header != "auto" and not is_delimited and found != "xlsx",
    }.items():
        if is_meaningless:
            raise UserError(
                f"--{flag} has no meaning for {path}, which is read as "
                f"{(found or 'text').upper()}. Drop it, or give --file_format."
            )
    given = [str(x) for x in (file.inputs_column, file.targets_column) if x is not None]
    chooser = ColumnChooser(path, given)
    match found:
        case "tmx":
            table = tmx.open_memory(path, encoding, given)
        case "po":
            table = _open_catalogue("gettext PO", po.read_pairs(path, encoding), chooser)
        case "xliff":
            table = _open_catalogue("XLIFF", xliff.read_pairs(path, encoding), chooser)
        case "parquet":
            table = open_records("Parquet", parquet.read_records(path), chooser)
        case "json" | "jsonl":
            table = open_records(*json_records.read_records(path, encoding), chooser)
        case "xlsx":
            table = open_rows(
                "XLSX", workbooks.read_rows(path, file.sheet), chooser, file.header, False
            )
        case _:
            dialect, delimiter, rows = delimited.read_rows(path, encoding, found, file.delimiter)
            description = f"{dialect} with the delimiter {delimiter!r}"
            table = open_rows(description, rows, chooser, file.header, True)
            return table._replace(
                file_format="csv" if dialect == "CSV" else "tsv", delimiter=delimiter
            )
    return table._replace(file_format=found)


def _open_catalogue(
    description: str, pairs: Iterator[Pair | Dropped], chooser: ColumnChooser
) -> Table:
    """A catalogue is a table with the columns `source` and `target`."""
    names = ["source", "target"]
    selection = chooser.by_name(names) or chooser.by_position(names, len(names))

    def select(pair: Pair) -> Pair:
        texts = pair.inputs, pair.targets
        return Pair(pair.line, *(join_cells(texts[i] for i in side) for side in selection))

    return Table(
        description, names, selection, (select(x) if isinstance(x, Pair) else x for x in pairs)
    )


def log_layout(file: TableFile) -> None:
    """Tells the user how a table is read, which columns are left out, and its first pair."""
    table = open_table(file)

    def show(columns: Sequence[int], separator: str = " + ") -> str:
        names = (
            f"{table.names[i]!r:.40}" if table.names[i] else f"column {i + 1}" for i in columns
        )
        return separator.join(names)

    inputs, targets = table.selection
    sides = f"inputs from {show(inputs)}, " * file.has_inputs + f"targets from {show(targets)}"
    unused = [i for i in range(len(table.names)) if i not in inputs + targets]
    _log.info("%s: read as %s", file.path, table.description)
    _log.info("  %s%s", sides, f"; left out: {show(unused, ', ')}" if unused else "")
    if first := next((item for item in table.pairs if isinstance(item, Pair)), None):
        texts = f"{first.inputs!r:.100} -> " * file.has_inputs + f"{first.targets!r:.100}"
        kind = "pair" if file.has_inputs else "text"
        _log.info("  first %s, line %d: %s", kind, first.line, texts)


def check_directions(sources: Iterable[PairSource], advice: str = "") -> None:
    """Refuses tables of which one has as inputs what another has as targets."""
    files = [part for source in sources for part in parts_of(source) if isinstance(part, TableFile)]
    seen: dict[str, tuple[int, StrPath]] = {}
    for file in files if len(files) > 1 else ():
        for side, name in enumerate(_direction(open_table(file))):
            earlier_side, path = seen.setdefault(name, (side, file.path))
            if side != earlier_side:
                raise UserError(
                    f"{path} and {file.path} have {name!r} on opposite sides. Give "
                    f"--inputs_column and --targets_column, as names.{advice}"
                )


def _direction(table: Table) -> list[str]:
    """What tells the two sides apart: their languages, or else their names, or else nothing."""
    names = [table.name_of(side) for side in table.selection]
    tags = [parse_language(name) or name for name in names]
    for found in ([tag.partition("-")[0] for tag in tags], tags, names):
        if all(found) and found[0] != found[1]:
            return found
    return []
