"""Resolves the paths that users give: a file, a wildcard, a pipe, or `-` for standard input."""

import contextlib
import glob
import itertools
import logging
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from t2t_lite.data_generators.sources import file_formats
from t2t_lite.data_generators.sources.lines import line_groups, read_lines
from t2t_lite.errors import UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

STANDARD_INPUT = "-"

_LINES_INSPECTED = 20
_WILDCARDS = re.compile(r"(?:[*?]|\[.+?\])+")

_log = logging.getLogger(__name__)


def matching(pattern: StrPath) -> list[StrPath]:
    """Expands a wildcard in natural order, `part9` before `part10`. An existing file is itself."""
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


def pair_files(first: StrPath, second: StrPath) -> list[tuple[StrPath, StrPath]]:
    """Pairs the files of two wildcards by the part of their names that varies."""
    left, right = _by_varying_part(first), _by_varying_part(second)
    if len(left) != len(right):
        raise UserError(
            f"{first} matches {len(left)} files and {second} matches {len(right)}. Give each file "
            "its partner."
        )
    if left.keys() == right.keys():
        return [(path, right[key]) for key, path in left.items()]
    pairs = list(zip(left.values(), right.values(), strict=True))
    _log.warning(
        "The names differ, so the files are paired by their order alone: %s. If that is wrong, "
        "name partners alike.",
        ", ".join(f"{one} with {other}" for one, other in pairs),
    )
    return pairs


def _by_varying_part(pattern: StrPath) -> dict[str, StrPath]:
    """Keys each file by what the wildcards matched, less the prefix and suffix that all share."""
    paths = matching(pattern)
    text = os.fspath(pattern) if remote.is_remote(pattern) else str(Path(pattern).expanduser())
    form = "(.*)".join(map(re.escape, _WILDCARDS.split(text)))
    keys = ["\0".join(x.groups()) if (x := re.fullmatch(form, str(p))) else str(p) for p in paths]
    for _ in ("end", "start"):
        reversed_keys = [key[::-1] for key in keys]
        shared = len(os.path.commonprefix(reversed_keys))  # noqa: RUF071  They are not paths.
        keys = [key[shared:] for key in reversed_keys]
    return dict(zip(keys, paths, strict=True))


def joined_lines(
    pattern: StrPath, encoding: str = "utf-8", is_checked: bool = True
) -> Iterator[str]:
    """Yields the lines of all matching files. `is_checked` warns of any that may be misread."""
    for path in matching(pattern):
        lines = read_lines(path, encoding)
        if path == STANDARD_INPUT:
            lines = itertools.chain.from_iterable(
                line_groups(sys.stdin.buffer, "Standard input", encoding)
            )
        head = list(itertools.islice(lines, _LINES_INSPECTED))
        if is_checked:
            file_formats.warn_if_not_plain_text(path, head)
            if not is_pipe(path):
                file_formats.warn_if_utf8(path, encoding)
        yield from itertools.chain(head, lines)


def is_pipe(path: StrPath) -> bool:
    place = Path(path).expanduser()
    return path == STANDARD_INPUT or (place.exists() and not (place.is_file() or place.is_dir()))


def make_rereadable(path: StrPath) -> StrPath:
    """Returns a local file with the same content, which can be read several times."""
    if remote.is_remote(path):
        return remote.for_reading(path)
    return _SpooledPipe(path) if is_pipe(path) else path


class _SpooledPipe(os.PathLike):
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
