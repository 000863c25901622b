"""Runs a job of sharding on Apache Beam.

This machine reads the samples, and leaves them in chunks under `--temp_location`. The pipeline's
workers, which need t2t-lite installed, leave the shards there.
"""

import contextlib
import pickle
import secrets
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from t2t_lite import extras
from t2t_lite.data_generators.records.sharding import Chunk, Job, Shard
from t2t_lite.errors import UnknownNameError, UserError

__all__: list[str] = []


def parse_options(text: str) -> Any:
    """From `--runner=X --name=value`; or, as in tensorflow-datasets, `runner=X,name=value`."""
    extras.imported("apache_beam", "beam", "--beam_pipeline_options")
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
    return found


def run(job: Job, chunks: Iterable[Chunk], text: str) -> Iterator[Shard]:
    chosen = parse_options(text)
    import apache_beam as beam

    files = beam.io.filesystems.FileSystems
    files.set_options(chosen)
    root = chosen.get_all_options()["temp_location"] or tempfile.gettempdir()
    folder = files.join(root, f"t2t-lite-{secrets.token_hex(8)}")
    try:
        staged = [_store(folder, f"chunk-{chunk.start}", chunk) for chunk in chunks]
        with _pipeline(beam, chosen) as pipeline:
            pieces = pipeline | "Chunks" >> beam.Create(staged) | beam.FlatMap(_encode, job)
            empty = pipeline | "Shards" >> beam.Create([(n, b"") for n in range(job.shards)])
            grouped = (pieces, empty) | beam.Flatten() | beam.GroupByKey()
            grouped | beam.Map(_assemble, job, folder)
        for number in range(job.shards):
            yield _load(files.join(folder, f"shard-{number}"))
    finally:
        for name in (files.join(folder, ""), folder):  # A bucket wants the one, a disk the other.
            with contextlib.suppress(OSError):
                files.delete([name])


@contextlib.contextmanager
def _pipeline(beam: Any, chosen: Any) -> Iterator[Any]:
    try:
        with beam.Pipeline(options=chosen) as pipeline:
            yield pipeline
    except (RuntimeError, ValueError) as error:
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
    with FileSystems.create(path) as file:
        file.write(pickle.dumps(content))
    return path


def _load(path: str) -> Any:
    """Only what this very run has stored, where Beam keeps its own pickles."""
    from apache_beam.io.filesystems import FileSystems

    with FileSystems.open(path) as file:
        return pickle.loads(file.read())
