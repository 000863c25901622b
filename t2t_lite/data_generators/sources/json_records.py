"""The records of a JSON Lines file, or of a file that holds one JSON array."""

import itertools
import json
import re
from collections.abc import Iterator

from t2t_lite.data_generators.sources import lines
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

# Numbers stay as they were written: 1.10 is not 1.1.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_records(path: StrPath, encoding: str) -> tuple[str, Iterator[dict | str]]:
    """Returns a description of the file, and each record or the reason why it is dropped."""
    start = "".join(itertools.islice(lines.read_text(path, encoding), 2)).lstrip("\ufeff")
    if re.match(r"\s*\{\s*[\r\n]", start) and not re.search(r"[\r\n]\{.*\}", start):
        raise UserError(
            f"{path} holds a JSON object over several lines. Write an array of records, or one "
            "record per line."
        )
    if re.match(r"\s*\[\s*[{\]]", start):
        return "a JSON array, whose records are numbered as lines", _read_array(path, encoding)
    return "JSON Lines", map(_parse_line, lines.read_lines(path, encoding))


def parse_object(line: str) -> dict | None:
    """The JSON object on a line, or None."""
    try:
        value = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _parse_line(line: str) -> dict | str:
    record = parse_object(line)
    return record if record is not None else "invalid_json" if line.strip() else "empty"


def _read_array(path: StrPath, encoding: str) -> Iterator[dict | str]:
    try:
        values = _DECODER.decode("".join(lines.read_text(path, encoding)).strip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is broken JSON ({error}). Fix it, or export it again.") from None
    return (value if isinstance(value, dict) else "invalid_json" for value in values)
