"""The problem behind `--train_folder`: one subfolder of images or recordings per class."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from t2t_lite import registry
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair
from t2t_lite.data_generators.user_data.base import UserDataProblem
from t2t_lite.data_generators.user_data.data_types import FILE_TYPES, file_type, infer_type
from t2t_lite.data_generators.user_data.survey import Side
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}


@dataclasses.dataclass(frozen=True)
class Folder:
    """A folder with one subfolder per class, which holds images or recordings at any depth.

    Hidden and system files are skipped. Every other file is kept, or listed as dropped.
    """

    path: StrPath
    has_inputs = True

    @property
    def paths(self) -> list[StrPath]:
        return [self.path]

    def __iter__(self) -> Iterator[Pair | Dropped]:
        root = Path(self.path).expanduser().absolute()
        self._check_root(root)
        files = list(_walk(root, frozenset()))
        names = [file.name.lower() for file in files]
        counts = {ends: sum(x.endswith(ends) for x in names) for ends in FILE_TYPES.values()}
        wanted = max(counts, key=counts.__getitem__)
        if all(file.parent == root for file in files) or not counts[wanted]:
            raise UserError(
                f"{self.path} holds no folders of images or recordings. Put each class's JPEG, "
                "PNG or WAV files into a folder of its name."
            )
        for number, file in enumerate(files, start=1):
            if file.parent == root:
                yield Dropped("in_no_class", number, str(file))
            elif not file.name.lower().endswith(wanted):
                yield Dropped("other_kind_of_file", number, str(file))
            else:
                yield Pair(number, str(file), file.relative_to(root).parts[0])

    def _check_root(self, root: Path) -> None:
        if not root.is_dir():
            cause = "is a file" if root.exists() else "does not exist"
            raise UserError(f"{self.path} {cause}. Give a folder with a folder for each class.")
        names = [entry.name for entry in _entries(root) if entry.is_dir()]
        if names and {name.lower() for name in names} <= _SPLIT_NAMES:
            raise UserError(
                f"{self.path} holds the splits {', '.join(names)}, not classes. Give those as "
                "--train_folder, --eval_folder and --test_folder."
            )


@infer_type.register
def _infer_type(source: Folder, feature: str, side: Side) -> str:
    return "label" if feature == "targets" else file_type(side) or "image"


@registry.register_problem
class ClassFolders(UserDataProblem):
    """Classification of images or recordings. Each split is a `Folder`."""

    _data_flags, _type_hint = "--train_folder", ""


def _entries(folder: Path) -> list[Path]:
    names = (name for name in sorted(os.listdir(folder)) if not name.startswith("."))  # noqa: PTH208
    return [folder / name for name in names if name.lower() not in _SYSTEM_FILES]


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yields the files at any depth. It follows symbolic links, but not in a cycle."""
    ancestors |= {folder.resolve()}
    for entry in _entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in ancestors:
            yield from _walk(entry, ancestors)
