"""The problem behind a user's folder, which holds one folder of files for each class."""

import collections
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from t2t_lite import registry
from t2t_lite.data_generators.own_data import OwnData
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.data_generators.sources.survey import FILE_TYPES, Side
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__ = ["ClassFolders", "Folder"]

_OF_THE_SYSTEM = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}


@dataclasses.dataclass(frozen=True)
class Folder:
    """Images or recordings, at any depth within a folder that is named for their class.

    Hidden files and those of the operating system are no data. Any other is kept or listed.
    """

    path: StrPath
    has_inputs = True

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def _type_of(self, feature: str, side: Side) -> str:
        return "label" if feature == "targets" else side.type_of_files() or "image"

    def __iter__(self) -> Iterator[Pair | Dropped]:
        root = Path(self.path).expanduser().absolute()
        files = list(_files(self._checked(root), frozenset()))
        kinds = collections.Counter(
            kind
            for kind, ends in FILE_TYPES.items()
            for f in files
            if f.name.lower().endswith(ends)
        )
        if not any(file.parent != root for file in files) or not kinds:
            raise UserError(
                f"{self.path} holds no folders of images or recordings. Put each class's JPEG, "
                "PNG or WAV files into a folder of its name."
            )
        wanted = FILE_TYPES[kinds.most_common(1)[0][0]]
        for number, file in enumerate(files, start=1):
            if file.parent == root:
                yield Dropped("in_no_class", number, str(file))
            elif not file.name.lower().endswith(wanted):
                yield Dropped("other_kind_of_file", number, str(file))
            else:
                yield Pair(number, str(file), file.relative_to(root).parts[0])

    def _checked(self, root: Path) -> Path:
        if not root.is_dir():
            cause = "is a file" if root.exists() else "does not exist"
            raise UserError(f"{self.path} {cause}. Give a folder with a folder for each class.")
        names = [entry.name for entry in _entries(root) if entry.is_dir()]
        if names and {name.lower() for name in names} <= _SPLIT_NAMES:
            raise UserError(
                f"{self.path} holds the splits {', '.join(names)}, not classes. Give those as "
                "--train_folder, --eval_folder and --test_folder."
            )
        return root


@registry.register_problem
class ClassFolders(OwnData):
    """Classification of files, each split a `Folder`."""

    _flags, _overruling = "--train_folder", ""


def _entries(folder: Path) -> list[Path]:
    names = (name for name in sorted(os.listdir(folder)) if not name.startswith("."))  # noqa: PTH208
    return [folder / name for name in names if name.lower() not in _OF_THE_SYSTEM]


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, but not in a circle."""
    above |= {folder.resolve()}
    for entry in _entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:
            yield from _files(entry, above)
