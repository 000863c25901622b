"""The rows of an XLSX workbook."""

import datetime
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from t2t_lite import extras, limits
from t2t_lite.data_generators.sources.delimited import Row
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

_MAX_ROWS = 1 << 20  # Excel's limit.
_ROWS_INSPECTED = 100


def read_rows(path: StrPath, sheet: str | None) -> Iterator[Row]:
    """Yields the rows of a sheet as text. A formula gives its last computed value."""
    library = extras.require("openpyxl", "tables", "A workbook")
    try:
        with remote.for_reading(path).open("rb") as file:
            sizes = [(x.compress_size, x.file_size) for x in zipfile.ZipFile(file).infolist()]
            limits.check_unpacked(path, *map(sum, zip(*sizes, strict=True)))
            with warnings.catch_warnings(action="ignore"):  # Its warnings are about styles.
                book = library.load_workbook(file, read_only=True, data_only=True)
            rows = _values(choose_sheet(book, sheet, path), _MAX_ROWS)
            for number, values in enumerate(rows, start=1):
                yield number, [_text(value, library) for value in values]
    except (UserError, MemoryError):
        raise
    except Exception as error:  # The library passes on whatever its parsers raise.
        raise UserError(
            f"{path} is not a valid XLSX workbook ({error!s:.100}). Unpack it if it is an "
            "archive, save it again as XLSX or CSV, or give --file_format."
        ) from None


def _values(sheet: Any, max_rows: int) -> Iterator[tuple]:
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs state them wrongly, which would hide rows.
    return itertools.islice(sheet.iter_rows(values_only=True), max_rows)


def choose_sheet(book: Any, name: str | None, path: StrPath) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise UnknownNameError("sheet", name, sheets)
        return sheets[name]
    filled = [
        title
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible" and any(map(any, _values(sheet, _ROWS_INSPECTED)))
    ]
    if len(filled) > 1:
        raise UserError(f"{path} has the sheets {', '.join(filled)}. Choose one with --sheet.")
    return sheets[filled[0]] if filled else book.worksheets[0]


def _text(value: Any, library: Any) -> str:
    if isinstance(value, str):
        return library.utils.escape.unescape(value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
