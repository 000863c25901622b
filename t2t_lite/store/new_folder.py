"""Creates an output folder atomically, and never overwrites an existing one."""

import contextlib
import filecmp
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from t2t_lite.errors import UserError
from t2t_lite.store import atomic, locks, remote
from t2t_lite.store.atomic import StrPath

_log = logging.getLogger(__name__)


def check(path: StrPath, flag: str) -> None:
    """Refuses a path that is not empty, before any work is done.

    An untrained model directory passes: it may be this same command's output, which is compared
    once the new one has been written.
    """
    final = remote.for_reading(path)
    is_untrained = (final / "model.json").exists() and not (final / "metrics.jsonl").exists()
    if final.is_file() or (_files(final) and not is_untrained):
        raise _not_empty_error(path, flag)


@contextlib.contextmanager
def create(path: StrPath, flag: str, working_name: str = "") -> Iterator[Path]:
    """Yields a temporary folder, which is renamed to `path` if the block ends without an error.

    If `path` changes with each attempt, give a fixed `working_name` for the temporary folder, so
    that the next attempt removes what a killed one left.
    """
    with contextlib.ExitStack() as stack:
        if is_remote := remote.is_remote(path):
            final = stack.enter_context(remote.for_writing(path, "command"))
        else:
            final = Path(path).expanduser().resolve()
            stack.enter_context(
                locks.lock_directory(final.parent, "command", working_name or final.name)
            )
        temporary = atomic.temporary_name(final.with_name(working_name or final.name))
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir()
        stack.callback(shutil.rmtree, temporary, ignore_errors=True)
        yield temporary
        if names := _files(final):
            same = filecmp.cmpfiles(temporary, final, names, shallow=False)[0]
            if not same == names == _files(temporary):
                raise _not_empty_error(path, flag)
            _log.info("Nothing to do: %s already has this content.", path)
        elif is_remote:
            shutil.copytree(temporary, final, dirs_exist_ok=True)
            remote.publish(final, as_one=True)
        else:
            shutil.rmtree(final, ignore_errors=True)  # It has no file but a lock.
            temporary.rename(final)


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(str(path.relative_to(folder)) for path in paths if path.name != locks.NAME)


def _not_empty_error(path: StrPath, flag: str) -> UserError:
    return UserError(f"{path} is not an empty folder. Choose a new {flag}.")
