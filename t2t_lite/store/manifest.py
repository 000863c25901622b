"""JSON files that carry a format version."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.store import atomic

__all__: list[str] = []

Json = dict[str, Any]


def write(path: Path, version: int, content: Json) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2, ensure_ascii=False)
    atomic.write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def read(path: Path, version: int, required: Iterable[str]) -> Json:
    """The content of a manifest of at most this `version`, which must have the `required` keys."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path, str(error)) from None
    check_version(path, found, version)
    if missing := [key for key in required if key not in content]:
        raise damaged(path, f"no {missing[0]!r}")
    return content


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this t2t-lite reads up to {supported}. "
            "Upgrade t2t-lite."
        )


def damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged ({cause}). Restore it from a copy, or make it again.")


def inside(directory: Path, name: str) -> Path:
    """The file that a manifest names, which may not lie in another directory."""
    if name in ("", "..") or Path(name).name != name:
        raise damaged(directory, f"it names the outside file {name!r}")
    return directory / name
