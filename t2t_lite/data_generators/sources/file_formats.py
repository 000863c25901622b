"""Which format a file has: a flag beats its extension, and the extension beats its content."""

import codecs
import contextlib
import itertools
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from t2t_lite.data_generators.sources import json_records, lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

FORMATS = ("tsv", "csv", "jsonl", "json", "xlsx", "parquet", "tmx", "po", "xliff")
_EXTENSIONS = {f".{name}": name for name in FORMATS}
_EXTENSIONS |= {".tab": "tsv", ".ndjson": "jsonl", ".pot": "po", ".xlf": "xliff"}
_DELIMITERS = {"tsv": "\t", "csv": "[,;|\t]"}
_XML_ROOT = re.compile(
    rb"(?s)[\x80-\xff\s]*(?:<!--.*?-->\s*|<[?!][^>]*>\s*|\]>\s*)*+<(tmx|xliff)\b"
)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|tmx|xliff|srcset|refset|tstset)\b", re.IGNORECASE)
_JSON_RECORD = re.compile(r'(\[\s*)?\{\s*"[^"\t\n]*"\s*:')
_JSON_IN_A_CELL = re.compile(r"[^\r\n]*[\]}]\t+\S")
_LINES_INSPECTED = 20

_log = logging.getLogger(__name__)


def infer_format(path: StrPath, encoding: str, is_delimited: bool) -> str | None:
    """Returns one of `FORMATS`, or None for delimited text of unknown dialect.

    The extension decides unless it cannot be right: a `.csv` or `.tsv` file that is binary, or
    whose first line has no delimiter, goes by its content. `is_delimited` rules the content out.
    """
    named = _format_of_extension(path)
    if is_delimited or named not in (None, *_DELIMITERS):
        return named
    start = lines.first_bytes(path)
    if start.startswith((lines.ZIP_MAGIC, lines.PARQUET_MAGIC)):
        return "xlsx" if start.startswith(lines.ZIP_MAGIC) else "parquet"
    first_line = re.split(b"[\r\n]", start.lstrip(), maxsplit=1)[0]
    if named and re.search(_DELIMITERS[named].encode(), first_line):
        return named
    if root := _XML_ROOT.match(start.replace(b"\0", b"")):
        return root[1].decode()
    text = next(lines.read_text(path, encoding), "").lstrip("\ufeff").lstrip()
    if _MARKUP.match(text) and "\t" not in text.partition("\n")[0]:
        raise UserError(
            f"{path} is XML or HTML, but not TMX or XLIFF. Save it as CSV, or give --file_format."
        )
    if _JSON_RECORD.match(text) and not _JSON_IN_A_CELL.match(text):
        return "json"
    return named if named == "csv" or "\t" in text else None


def _format_of_extension(path: StrPath) -> str | None:
    """`a.csv.txt` and `a.csv.1` are still CSV, but `a.xlsx.txt` is a workbook saved as text."""
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", str(path).lower())
    last, *others = [_EXTENSIONS.get(suffix) for suffix in reversed(Path(name).suffixes)] or [None]
    return last or next((found for found in others if found in _DELIMITERS), None)


def warn_if_not_plain_text(path: StrPath, text_lines: Iterable[str]) -> None:
    """Warns if a file that is read as one example per line looks like a structured format."""
    head = [line for line in itertools.islice(text_lines, _LINES_INSPECTED) if line.strip()]
    tabs = {line.strip().count("\t") for line in head}
    is_called_csv = _format_of_extension(path) == "csv"
    if head and _MARKUP.match(head[0]):
        kind = "XML or HTML"
    elif head and all(map(json_records.parse_object, head)):
        kind = "JSON Lines"
    elif is_called_csv or (len(head) > 2 and len(tabs) == 1 and any(tabs)):
        kind = "a table"
    else:
        return
    _log.warning(
        "%s looks like %s, but is read as plain text, one example per line. For datagen, give "
        "pairs as --train_file; otherwise save just the text.",
        *(path, kind),
    )


def warn_if_utf8(path: StrPath, encoding: str) -> None:
    """Warns if another encoding is named for a file that is valid UTF-8, which garbles it."""
    with contextlib.suppress(UnicodeError, LookupError):
        if codecs.lookup(encoding).name.startswith("utf"):
            return
        text = codecs.getincrementaldecoder("utf-8")().decode(lines.first_bytes(path))
        if not text.isascii() and not text.startswith("\ufeff"):
            _log.warning(
                "%s is read as %s, but is also valid UTF-8. If it is UTF-8, drop --encoding, and "
                "convert the other files.",
                *(path, encoding),
            )
