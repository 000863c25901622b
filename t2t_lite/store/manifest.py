"""Versioned JSON manifests, and checks on directories from an untrusted source."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from t2t_lite import limits
from t2t_lite.errors import UserError
from t2t_lite.store import atomic

Json = dict[str, Any]
T = TypeVar("T")

_MALFORMED = (
    msgspec.ValidationError,
    ValueError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


class DamagedError(UserError):
    """A stored file is corrupt."""


def write(path: Path, version: int, content: Json) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2, ensure_ascii=False)
    atomic.write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def read(path: Path, version: int) -> Json:
    """Reads a manifest whose format version is at most `version`. Then `validate` it."""
    if path.stat().st_size > limits.JSON_BYTES:
        raise damage_error(path, f"it has over {limits.JSON_BYTES >> 20} MiB")
    with reporting_damage(path):
        content = json.loads(path.read_bytes())  # Unlike msgspec's, this parser reads Infinity.
        check_version(path, int(content.pop("format_version")), version)
    return content


def validate(content: object, schema: type[T], path: Path) -> T:
    """Converts JSON from `path` to a dataclass or other type. Unknown keys are left out."""
    with reporting_damage(path):
        return msgspec.convert(content, schema)


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Reports a missing key or a value of the wrong form as damage to the file."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise damage_error(path, f"no {error}") from None
    except _MALFORMED as error:
        raise damage_error(path, str(error)) from None


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this t2t-lite reads up to {supported}. "
            "Upgrade t2t-lite."
        )


def damage_error(path: Path, cause: str) -> DamagedError:
    return DamagedError(
        f"{path} is damaged ({cause:.200}). Restore it from a copy, or make it again."
    )


def file_inside(directory: Path, name: str) -> Path:
    """Returns the path of a file that a manifest names. It must be directly in `directory`."""
    if name in ("", ".", "..") or re.search(r"[/\\:\0]", name):
        raise damage_error(directory, f"it names the outside file {name!r}")
    return directory / name


def check_no_outside_links(directory: Path, patterns: list[str], root: Path | None = None) -> None:
    """Refuses pipes, devices, and symbolic links that lead out of `root` or else `directory`."""
    root = (root or directory).resolve()
    for path in (path for pattern in patterns for path in directory.glob(pattern)):
        if path.is_symlink() and not (path.exists() and path.resolve().is_relative_to(root)):
            raise UserError(
                f"{path} is a link that leads out of the model's folder. If you trust it, put the "
                "file itself there, as cp -rL does."
            )
        if not (path.is_file() or path.is_dir()) and path.exists():
            raise damage_error(path, "it is not a regular file")
