"""A folder that appears whole or not at all, and never takes the place of anything."""

import contextlib
import filecmp
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from t2t_lite.errors import UserError
from t2t_lite.store import atomic, locks, remote
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_log = logging.getLogger(__name__)


def check(path: StrPath, flag: str) -> None:
    """Refuses early a place that has anything to lose.

    A model that was never trained there may be this very command's work, as only `made` can tell.
    """
    final = remote.for_reading(path)
    is_made = (final / "model.json").exists() and not (final / "metrics.jsonl").exists()
    if final.is_file() or (_files(final) and not is_made):
        raise _taken(path, flag)


@contextlib.contextmanager
def made(path: StrPath, flag: str, working_name: str = "") -> Iterator[Path]:
    """An empty folder that takes the name `path` once the block has ended without an error.

    If each try has another path, they need one `working_name` to clear up after one another.
    """
    with contextlib.ExitStack() as held:
        if is_remote := remote.is_remote(path):
            final = held.enter_context(remote.for_writing(path, "command"))
        else:
            final = Path(path).expanduser().resolve()
            held.enter_context(
                locks.lock_directory(final.parent, "command", working_name or final.name)
            )
        draft = atomic.temporary_name(final.with_name(working_name or final.name))
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        held.callback(shutil.rmtree, draft, ignore_errors=True)
        yield draft
        if names := _files(final):
            same = filecmp.cmpfiles(draft, final, names, shallow=False)[0]
            if not same == names == _files(draft):
                raise _taken(path, flag)
            _log.info("Nothing to do: %s holds just this already.", path)
        elif is_remote:
            shutil.copytree(draft, final, dirs_exist_ok=True)
            remote.publish(final, as_one=True)
        else:
            shutil.rmtree(final, ignore_errors=True)  # It has no file but a lock.
            draft.rename(final)


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in paths if path.name != locks.NAME)


def _taken(path: StrPath, flag: str) -> UserError:
    return UserError(f"{path} is not an empty folder. Choose a new {flag}.")
