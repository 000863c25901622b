"""Runs a sharding job on Apache Beam.

This machine reads the samples, and stages them in chunks under `--temp_location`. The pipeline's
workers, which need t2t-lite installed, write the shards there.
"""

import contextlib
import importlib
import pickle
import secrets
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from t2t_lite import extras
from t2t_lite.data_generators.records.sharding import Chunk, Job, Shard
from t2t_lite.errors import UnknownNameError, UserError

# For each URL scheme: a module that Beam's file system needs, and Beam's extra that installs it.
_FILE_SYSTEMS = {
    "gs": ("google.cloud.storage", "gcp"),
    "s3": ("boto3", "aws"),
    "azfs": ("azure.storage.blob", "azure"),
    "hdfs": ("hdfs", "hadoop"),
}


def parse_options(text: str) -> Any:
    """Parses `--runner=X --name=value`, or tensorflow-datasets' `runner=X,name=value`."""
    extras.require("apache_beam", "beam", "--beam_pipeline_options")
    from apache_beam.options import pipeline_options

    try:
        words = shlex.split(text) if "--" in text else [f"--{x.strip()}" for x in text.split(",")]
        found = pipeline_options.PipelineOptions(words)
        known = found.get_all_options()
    except (ValueError, SystemExit):
        raise UserError(f"Beam cannot use the options {text!r}. Check each value.") from None
    for name in (word[2:].partition("=")[0] for word in words if word.startswith("--")):
        if name not in known and f"{name}s" not in known:
            raise UnknownNameError("option of Beam", name, (), "Check its spelling.")
    standard = found.view_as(pipeline_options.StandardOptions)
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        standard.runner = "FnApiRunner"  # Left to itself, Beam would download another.
    elif not known["temp_location"]:
        raise UserError("Give Beam a --temp_location that this machine and its workers all reach.")
    if "://" in (location := known["temp_location"] or ""):
        _check_file_system(location)
    return found


def _check_file_system(url: str) -> None:
    if (scheme := url.partition("://")[0]) not in _FILE_SYSTEMS:
        raise UserError(
            f"Beam has no file system for {url}. Give --temp_location a plain path, or a URL with "
            f"one of the schemes {', '.join(_FILE_SYSTEMS)}."
        )
    module, extra = _FILE_SYSTEMS[scheme]
    try:
        importlib.import_module(module)
    except ImportError:
        command = f'pip install "apache-beam[{extra}]"'
        raise UserError(f"Beam needs its {extra} extra for {url}. Install it: {command}") from None


def run(job: Job, chunks: Iterable[Chunk], text: str) -> Iterator[Shard]:
    """Yields the job's shards in order. `text` has Beam's options."""
    options = parse_options(text)
    import apache_beam as beam

    files = beam.io.filesystems.FileSystems
    files.set_options(options)
    root = options.get_all_options()["temp_location"] or tempfile.gettempdir()
    folder = files.join(root, f"t2t-lite-{secrets.token_hex(8)}")
    try:
        staged = [_store(folder, f"chunk-{chunk.start}", chunk) for chunk in chunks]
        with _pipeline(beam, options) as pipeline:
            pieces = pipeline | "Chunks" >> beam.Create(staged) | beam.FlatMap(_encode, job)
            empty = pipeline | "Shards" >> beam.Create([(n, b"") for n in range(job.shards)])
            grouped = (pieces, empty) | beam.Flatten() | beam.GroupByKey()
            grouped | beam.Map(_assemble, job, folder)
        for number in range(job.shards):
            yield _load(files.join(folder, f"shard-{number}"))
    finally:
        for name in (files.join(folder, ""), folder):  # A bucket wants the one, a disk the other.
            with contextlib.suppress(Exception):
                files.delete([name])


@contextlib.contextmanager
def _pipeline(beam: Any, options: Any) -> Iterator[Any]:
    try:
        with beam.Pipeline(options=options) as pipeline:
            yield pipeline
    except (RuntimeError, ValueError, ImportError) as error:
        cause = str(error).strip().rpartition("\n")[2].removeprefix("t2t_lite.errors.UserError: ")
        raise UserError(f"The Beam pipeline has failed: {cause:.500}") from None


def _encode(path: str, job: Job) -> list[tuple[int, bytes]]:
    return job.encode(_load(path))


def _assemble(group: tuple[int, Iterable[bytes]], job: Job, folder: str) -> None:
    number, pieces = group
    _store(folder, f"shard-{number}", job.assemble(number, filter(None, pieces)))


def _store(folder: str, name: str, content: Any) -> str:
    from apache_beam.io.filesystems import FileSystems

    path = FileSystems.join(folder, name)
    try:
        with FileSystems.create(path) as file:
            file.write(pickle.dumps(content))
    except Exception as error:  # Each cloud's library has its own, as for missing credentials.
        raise UserError(
            f"Beam cannot write {path}: {error!s:.300}. Check --temp_location."
        ) from None
    return path


def _load(path: str) -> Any:
    """Unpickles a file that this same run has staged, where Beam keeps its own pickles."""
    from apache_beam.io.filesystems import FileSystems

    with FileSystems.open(path) as file:
        return pickle.loads(file.read())
