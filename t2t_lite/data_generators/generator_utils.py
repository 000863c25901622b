"""T2T's functions for a problem that writes its own `generate_data`, with T2T's arguments."""

import dataclasses
import glob
import itertools
import logging
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.records import example_writer, tfrecord
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.archives import gunzip_file
from t2t_lite.data_generators.sources.downloads import maybe_download, maybe_download_from_drive
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.text_encoder import SubwordTextEncoder
from t2t_lite.data_generators.text_iterators import text2text_txt_tab_iterator, txt_line_iterator
from t2t_lite.data_generators.text_problems import without_dropped
from t2t_lite.errors import UserError
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.data_dir import shard_name

__all__ = [
    "UNSHUFFLED_SUFFIX",
    "dev_data_filenames",
    "generate_dataset_and_shuffle",
    "generate_files",
    "generate_lines_for_vocab",
    "get_or_generate_tabbed_vocab",
    "get_or_generate_txt_vocab",
    "get_or_generate_vocab",
    "get_or_generate_vocab_inner",
    "gunzip_file",
    "maybe_download",
    "maybe_download_from_drive",
    "outputs_exist",
    "read_records",
    "shuffle_dataset",
    "test_data_filenames",
    "to_example",
    "train_data_filenames",
    "write_records",
]

UNSHUFFLED_SUFFIX = "-unshuffled"

_Cases = Iterable[Mapping[str, Any] | Dropped | None]

_log = logging.getLogger(__name__)


# Records.


@dataclasses.dataclass(frozen=True)
class _SerializedExample:
    content: bytes

    def SerializeToString(self) -> bytes:
        return self.content


def to_example(dictionary: Mapping[str, Any]) -> _SerializedExample:
    """An object whose `SerializeToString()` gives a `tf.train.Example` of these features."""
    return _SerializedExample(tfrecord.serialize(_with_lists(dictionary)))


def _with_lists(case: Mapping[str, Any]) -> dict[str, Any]:
    return {k: list(v) if isinstance(v, Iterator | range) else v for k, v in case.items()}


def read_records(filename: StrPath) -> list[bytes]:
    return [content for _, content in tfrecord.scan(Path(filename))]


def write_records(contents: Iterable[bytes], out_filename: StrPath) -> None:
    with atomic.writing(out_filename) as file:
        file.writelines(map(tfrecord.frame, contents))


# Shards.


def train_data_filenames(problem: str, output_dir: StrPath, num_shards: int) -> list[str]:
    return _filenames(problem, "train", output_dir, num_shards)


def dev_data_filenames(problem: str, output_dir: StrPath, num_shards: int) -> list[str]:
    return _filenames(problem, "dev", output_dir, num_shards)


def test_data_filenames(problem: str, output_dir: StrPath, num_shards: int) -> list[str]:
    return _filenames(problem, "test", output_dir, num_shards)


def _filenames(stem: str, split: str, folder: StrPath, count: int) -> list[str]:
    return [str(Path(folder, shard_name(stem, split, i, count))) for i in range(count)]


def _shuffled_path(filename: StrPath) -> Path:
    return Path(filename).with_name(Path(filename).name.replace(UNSHUFFLED_SUFFIX, ""))


def outputs_exist(filenames: Iterable[StrPath]) -> str | None:
    """The first of the shards that exists under its final name, if any does."""
    return next((str(path) for path in map(_shuffled_path, filenames) if path.exists()), None)


def generate_files(
    generator: _Cases,
    output_filenames: Sequence[StrPath],
    max_cases: int | None = None,
    cycle_every_n: int = 1,
) -> None:
    """Writes examples round-robin to shards, unshuffled, unless a shard exists already.

    Args:
        generator: Dictionaries of lists. `None` and `Dropped` are counted and left out.
        output_filenames: The shards, as from `Problem.training_filepaths`.
        max_cases: The most examples to write.
        cycle_every_n: How many examples in a row go to one shard.
    """
    if not output_filenames:
        raise UserError("generate_files got no file names. Ask for one shard or more.")
    if found := outputs_exist(output_filenames):
        _log.info("Not generating: %s exists.", found)
        return
    paths = list(map(Path, output_filenames))
    cases = (Dropped("none") if case is None else case for case in generator)
    kept = itertools.islice(without_dropped(cases, paths[0].name), max_cases or None)
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    example_writer.write_shards(map(_with_lists, kept), paths, cycle_every_n, shuffle=False)


def shuffle_dataset(
    filenames: Sequence[StrPath], extra_fn: Callable[[list[bytes]], list[bytes]] | None = None
) -> None:
    """Shuffles each `-unshuffled` shard into its final name. `extra_fn` may then change it."""
    if found := outputs_exist(filenames):
        _log.info("Not shuffling: %s exists.", found)
        return
    for filename in filenames:
        contents = read_records(filename)
        random.shuffle(contents)
        write_records(extra_fn(contents) if extra_fn else contents, _shuffled_path(filename))
        Path(filename).unlink()


def generate_dataset_and_shuffle(
    train_gen: _Cases,
    train_paths: Sequence[StrPath],
    dev_gen: _Cases,
    dev_paths: Sequence[StrPath],
    shuffle: bool = True,
) -> None:
    """`generate_files` for training and dev, and then `shuffle_dataset`."""
    generate_files(train_gen, train_paths)
    generate_files(dev_gen, dev_paths)
    if shuffle:
        shuffle_dataset([*train_paths, *dev_paths])


# Vocabularies.


def get_or_generate_vocab_inner(
    data_dir: StrPath | None,
    vocab_filename: str | None,
    vocab_size: int,
    generator: Iterable[str],
    max_subtoken_length: int | None = None,
    reserved_tokens: Sequence[str] | None = None,
) -> SubwordTextEncoder:
    """The vocabulary in that file, which is first learnt from `generator` if it is missing."""
    path = Path(data_dir, vocab_filename) if data_dir and vocab_filename else None
    if path and path.exists():
        return SubwordTextEncoder(path)
    _log.info("Learning the vocabulary %s", vocab_filename or "")
    encoder = SubwordTextEncoder.build_from_generator(
        generator, vocab_size, max_subtoken_length, reserved_tokens
    )
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        encoder.store_to_file(path)
    return encoder


def get_or_generate_vocab(
    data_dir: StrPath | None,
    tmp_dir: StrPath,
    vocab_filename: str | None,
    vocab_size: int,
    sources: Iterable[Sequence[Any]],
    file_byte_budget: float = 1e6,
    max_subtoken_length: int | None = None,
) -> SubwordTextEncoder:
    """`get_or_generate_vocab_inner` on `generate_lines_for_vocab`."""
    lines = generate_lines_for_vocab(tmp_dir, sources, file_byte_budget)
    return get_or_generate_vocab_inner(
        data_dir, vocab_filename, vocab_size, lines, max_subtoken_length
    )


def generate_lines_for_vocab(
    tmp_dir: StrPath, sources: Iterable[Sequence[Any]], file_byte_budget: float = 1e6
) -> Iterator[str]:
    """T2T's sample of each file of `[url, [member, ...]]` sources.

    It takes every n-th line, where n is `1 + size // (2 * file_byte_budget)`, until it has
    `file_byte_budget` characters. So it comes from about the first half of a large file.
    """
    declared = [(url, members) for url, members in sources]
    archives.check_no_collisions(declared)
    for url, members in declared:
        for path in archives.fetch(tmp_dir, url, members):
            skipped = int(path.stat().st_size / file_byte_budget / 2)
            budget = file_byte_budget
            for line in itertools.islice(txt_line_iterator(path), skipped, None, skipped + 1):
                if budget <= 0:
                    break
                budget -= len(line)
                yield line


def get_or_generate_tabbed_vocab(
    data_dir: StrPath | None,
    tmp_dir: StrPath,
    source_filename: str,
    index: int,
    vocab_filename: str | None,
    vocab_size: int,
) -> SubwordTextEncoder:
    """`get_or_generate_vocab_inner` on the text before (`index` 0) or after (1) each first tab."""
    side = ("inputs", "targets")[index]
    lines = (sample[side] for sample in text2text_txt_tab_iterator(Path(tmp_dir, source_filename)))
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, lines)


def get_or_generate_txt_vocab(
    data_dir: StrPath | None,
    vocab_filename: str | None,
    vocab_size: int,
    filepatterns: str | Sequence[str],
) -> SubwordTextEncoder:
    """`get_or_generate_vocab_inner` on all lines of the files that match some wildcards."""
    patterns = [filepatterns] if isinstance(filepatterns, str) else filepatterns
    lines = (line for pattern in patterns for line in lines_of_files(pattern))
    return get_or_generate_vocab_inner(data_dir, vocab_filename, vocab_size, lines)


def lines_of_files(pattern: str) -> Iterator[str]:
    paths = sorted(glob.glob(pattern))  # noqa: PTH207  It may be absolute.
    if not paths:
        raise UserError(f"No file matches {pattern}. Check the path.")
    for path in paths:
        yield from txt_line_iterator(path)
