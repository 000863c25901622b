"""Text as a user names it: a file, a wildcard for several, or `-` for standard input."""

import contextlib
import glob
import itertools
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from t2t_lite.data_generators.sources.lines import line_groups, read_lines
from t2t_lite.errors import UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

STANDARD_INPUT = "-"

_LINES_INSPECTED = 20
_WILDCARDS = re.compile(r"(?:[*?]|\[.+?\])+")
_MARKUP = re.compile(r"<(\?xml|!doctype|html|tmx|xliff|srcset|refset|tstset)\b", re.IGNORECASE)

_log = logging.getLogger(__name__)


def matching(pattern: StrPath) -> list[StrPath]:
    """The files in their natural order, with `part9` before `part10`. A file's own name wins."""
    text = os.fspath(pattern)
    if not re.search(r"[*?[]", text) or os.path.lexists(text):
        return [pattern]
    if remote.is_remote(text):
        from t2t_lite.store import mirror

        found = mirror.matching(text)
    else:
        found = glob.glob(str(Path(text).expanduser()))  # noqa: PTH207  It may be absolute.
    if not found:
        raise UserError(f"No file matches {text}. Check the path.")
    return [*sorted(sorted(found), key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), x))]


def partners(first: StrPath, second: StrPath) -> list[tuple[StrPath, StrPath]]:
    """The files of two wildcards, paired by the part of their names that varies."""
    left, right = _by_variation(first), _by_variation(second)
    if len(left) != len(right):
        raise UserError(
            f"{first} matches {len(left)} files and {second} matches {len(right)}. Give each file "
            "its partner."
        )
    if left.keys() == right.keys():
        return [(path, right[variation]) for variation, path in left.items()]
    pairs = list(zip(left.values(), right.values(), strict=True))
    _log.warning(
        "The names differ, so the files are paired by their order alone: %s. If that is wrong, "
        "name partners alike.",
        ", ".join(f"{one} with {other}" for one, other in pairs),
    )
    return pairs


def _by_variation(pattern: StrPath) -> dict[str, StrPath]:
    """Each file under what the wildcards have matched, less the start and end that all share."""
    paths = matching(pattern)
    text = os.fspath(pattern) if remote.is_remote(pattern) else str(Path(pattern).expanduser())
    form = "(.*)".join(map(re.escape, _WILDCARDS.split(text)))
    keys = ["\0".join(x.groups()) if (x := re.fullmatch(form, str(p))) else str(p) for p in paths]
    for _ in ("end", "start"):
        turned = [key[::-1] for key in keys]
        shared = len(os.path.commonprefix(turned))  # noqa: RUF071  They are no paths.
        keys = [key[shared:] for key in turned]
    return dict(zip(keys, paths, strict=True))


def joined_lines(
    pattern: StrPath, encoding: str = "utf-8", is_checked: bool = True
) -> Iterator[str]:
    """With `is_checked`, a file that looks like another kind than plain text gets a warning."""
    for path in matching(pattern):
        lines = read_lines(path, encoding)
        if path == STANDARD_INPUT:
            lines = itertools.chain.from_iterable(
                line_groups(sys.stdin.buffer, "Standard input", encoding)
            )
        head = list(itertools.islice(lines, _LINES_INSPECTED))
        if is_checked:
            notice_other_kind(path, head)
        yield from itertools.chain(head, lines)


def notice_other_kind(path: StrPath, lines: Iterable[str]) -> None:
    """Warns if the first lines look like another kind of file than plain text."""
    head = [line for line in itertools.islice(lines, _LINES_INSPECTED) if line.strip()]
    if kind := _other_kind(head, path):
        _log.warning(
            "%s looks like %s, but is read as plain text, a line to an example. For datagen, "
            "give pairs as --train_file; otherwise save just the text.",
            *(path, kind),
        )


def _other_kind(head: Sequence[str], path: StrPath) -> str | None:
    tabs = {line.strip().count("\t") for line in head}
    if head and _MARKUP.match(head[0].lstrip()):
        return "XML or HTML"
    if head and all(map(json_object, head)):
        return "JSON Lines"
    is_called_so = ".csv" in Path(str(path).lower()).suffixes
    return "a table" if is_called_so or (len(head) > 2 and len(tabs) == 1 and any(tabs)) else None


def json_object(line: str) -> dict | None:
    try:
        # Numbers stay as they were written: 1.10 is not 1.1.
        value = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def is_pipe(path: StrPath) -> bool:
    place = Path(path).expanduser()
    return path == STANDARD_INPUT or (place.exists() and not (place.is_file() or place.is_dir()))


def rereadable(path: StrPath) -> StrPath:
    """A local file with the same content, which may be read several times."""
    if remote.is_remote(path):
        return remote.for_reading(path)
    return _Spooled(path) if is_pipe(path) else path


class _Spooled(os.PathLike):
    """A pipe's content in a temporary file. Messages show the pipe's name."""

    def __init__(self, pipe: StrPath) -> None:
        is_standard = pipe == STANDARD_INPUT
        self._name, folder = "Standard input" if is_standard else str(pipe), tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._path = Path(folder, "pipe")
        opened = contextlib.nullcontext(sys.stdin.buffer) if is_standard else Path(pipe).open("rb")  # noqa: SIM115
        with opened as source, self._path.open("wb") as file:
            shutil.copyfileobj(source, file)

    def __fspath__(self) -> str:
        return str(self._path)

    def __str__(self) -> str:
        return self._name
