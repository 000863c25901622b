"""A second writer of a file, and the readers' lock on a data directory."""

import concurrent.futures
import subprocess
import sys

import pytest

from t2t_lite.errors import UserError
from t2t_lite.store import atomic
from t2t_lite.store.data_dir import DataDir


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_second_writer_is_refused_and_does_not_disturb_the_first(tmp_path):
    path = tmp_path / "out.txt"
    with atomic.writing(path) as file:
        file.write(b"first ")
        file.flush()
        for _ in range(2):
            with pytest.raises(UserError, match=r"Another command is writing to .*out\.txt"):
                atomic.write_bytes(path, b"second")
        file.write(b"writer")
    assert (names(tmp_path), path.read_bytes()) == (["out.txt"], b"first writer")


def test_writers_of_a_cache_all_succeed(tmp_path):
    path, contents = tmp_path / "cache", [bytes([i]) * (100_000 - i) for i in range(12)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: atomic.write_bytes(path, content, wait=True), contents))
    assert path.read_bytes() in contents
    assert names(tmp_path) == ["cache"]


def test_a_missing_folder_is_not_created_and_the_error_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        atomic.write_bytes(tmp_path / "typo/out.txt", b"")
    assert (caught.value.filename, names(tmp_path)) == (str(tmp_path / "typo/out.txt"), [])


def test_a_killed_writer_frees_the_lock_and_the_next_cleans_up(tmp_path):
    path = tmp_path / "out.txt"
    script = (
        "import sys; from t2t_lite.store import atomic\n"
        "with atomic.writing(sys.argv[1]) as file:\n"
        "    file.write(b'a long first try'); file.flush(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(UserError, match="Another command"):
            atomic.write_bytes(path, b"")
        process.kill()
    atomic.write_bytes(path, b"new")
    assert (names(tmp_path), path.read_bytes()) == (["out.txt"], b"new")


def test_readers_share_a_read_only_data_directory_and_exclude_its_writer(tmp_path):
    (tmp_path / "datagen.json").touch()
    directory, modified = DataDir(tmp_path), tmp_path.stat().st_mtime_ns
    tmp_path.chmod(0o555)
    with directory.read_lock():
        with directory.read_lock():
            pass
        with pytest.raises(UserError, match=r"trainer .* is reading"), directory.write_lock():
            pass
    tmp_path.chmod(0o755)
    assert tmp_path.stat().st_mtime_ns == modified
    with directory.write_lock():
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="There the manifest's mark refuses the reader.")
def test_a_reader_is_refused_while_datagen_writes(tmp_path):
    directory = DataDir(tmp_path)
    with directory.write_lock(), pytest.raises(UserError, match="datagen"), directory.read_lock():
        pass
