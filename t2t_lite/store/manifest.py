"""JSON files that carry a format version, and care with whatever a stranger has put in them."""

import contextlib
import json
import re
import types
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from t2t_lite import limits
from t2t_lite.errors import UserError
from t2t_lite.store import atomic

__all__: list[str] = []

Json = dict[str, Any]


class DamagedError(UserError):
    """A stored file is not as it was written."""


def write(path: Path, version: int, content: Json) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2, ensure_ascii=False)
    atomic.write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def read(path: Path, version: int, required: Mapping[str, Any]) -> Json:
    """The content of a manifest of at most this `version`. It must have keys of these types."""
    if path.stat().st_size > limits.JSON_BYTES:
        raise damaged(path, f"it has over {limits.JSON_BYTES >> 20} MiB")
    with interpreting(path):
        content = json.loads(path.read_bytes())
        check_version(path, int(content.pop("format_version")), version)
        check_types(content, required)
    return content


@contextlib.contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Inside, content that lacks a key or has the wrong form is blamed on the file."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise damaged(path, f"no {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def check_types(content: Json, hints: Mapping[str, Any]) -> None:
    for name, hint in hints.items():
        if not _is_of(content[name], hint):
            raise TypeError(f"{name} cannot be {content[name]!r:.60}")


def check_fields(content: Json, dataclass: type) -> None:
    """Of those fields that it has."""
    hints = typing.get_type_hints(dataclass)
    check_types(content, {name: hint for name, hint in hints.items() if name in content})


def _is_of(value: Any, hint: Any) -> bool:
    kind, parts = typing.get_origin(hint), typing.get_args(hint)
    if kind is types.UnionType:
        return any(_is_of(value, part) for part in parts)
    if kind in (dict, list):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, kind) and all(_is_of(item, parts[-1]) for item in items)
    return hint is Any or type(value) is hint or (hint is float and type(value) is int)


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this t2t-lite reads up to {supported}. "
            "Upgrade t2t-lite."
        )


def damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(
        f"{path} is damaged ({cause:.200}). Restore it from a copy, or make it again."
    )


def inside(directory: Path, name: str) -> Path:
    """The file that a manifest names, which may not lie in another directory."""
    if name in ("", ".", "..") or re.search(r"[/\\:\0]", name):
        raise damaged(directory, f"it names the outside file {name!r}")
    return directory / name


def check_closed(directory: Path, patterns: list[str], root: Path | None = None) -> None:
    """Refuses links that lead out of the directory, or out of `root`; and pipes and devices."""
    root = (root or directory).resolve()
    for path in (path for pattern in patterns for path in directory.glob(pattern)):
        if path.is_symlink() and not (path.exists() and path.resolve().is_relative_to(root)):
            raise UserError(
                f"{path} is a link that leads out of the model's folder. If you trust it, put the "
                "file itself there, as cp -rL does."
            )
        if not (path.is_file() or path.is_dir()) and path.exists():
            raise damaged(path, "it is no plain file")
