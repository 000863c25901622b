"""Decodes and scores files and pipes, a line out for each line in: what `t2t-decoder` does."""

import contextlib
import itertools
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from t2t_lite.data_generators.array_encoder import located
from t2t_lite.data_generators.lines import line_groups, read_lines
from t2t_lite.errors import UserError
from t2t_lite.inference.model import Model, Output
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["decode_file", "differing_lines", "score_file"]

_LINES_PER_GROUP = 2048
_FILES_PER_GROUP = 256  # They are all in memory at once.
_SECONDS_PER_REPORT = 30

_log = logging.getLogger(__name__)


def decode_file(
    model: Model,
    source: StrPath | None = None,
    destination: StrPath | None = None,
    settings: DecodeSettings | None = None,
    *,
    encoding: str = "utf-8",
    prompt: str = "",
) -> None:
    """Writes a line of UTF-8 for each line of `source`.

    Args:
        model: From `t2t_lite.load`.
        source: A text file. The default is standard input, which is answered as it arrives.
        destination: A file, which appears only when whole. The default is standard output.
        settings: How to search, and whether to write all beams and their scores.
        encoding: Of a source that is not UTF-8.
        prompt: Shown on standard error whenever standard input is awaited.
    """
    chosen = settings or DecodeSettings()

    def decode(lines: list[str], first_line: int) -> list[str]:
        lines = [_located(model, line, source) for line in lines]
        return [_as_line(outputs, chosen) for outputs in model.search(lines, chosen, first_line)]

    _answer(decode, source, destination, encoding, prompt, model)


def score_file(
    model: Model,
    source: StrPath | None = None,
    destination: StrPath | None = None,
    *,
    encoding: str = "utf-8",
) -> None:
    """Writes the mean loss per token of each `input<TAB>target` line, as `decode_file` would.

    A language model's lines are targets alone.
    """

    def split(line: str, number: int) -> tuple[str, str]:
        if not model.has_inputs:
            return "", line.strip()
        if "\t" not in line or line.rstrip().count("\t") > 1:
            raise UserError(
                f"{source or 'Standard input'}, line {number}: write the input, one tab, and the "
                "target."
            )
        given, _, wanted = line.partition("\t")
        return _located(model, given.strip(), source), wanted.strip()

    def score(lines: list[str], first_line: int) -> list[str]:
        pairs = {n: split(line, n) for n, line in enumerate(lines, first_line) if line.strip()}
        judged = model._judge(*({n: pair[side] for n, pair in pairs.items()} for side in (0, 1)))
        losses = {n: f"{0 - j.log_probs.mean():.6f}" for n, j in zip(pairs, judged, strict=True)}
        return [losses.get(first_line + place, "") for place in range(len(lines))]

    _answer(score, source, destination, encoding, "", model)


def differing_lines(
    model: Model, inputs: Sequence[str], outputs: Sequence[str], settings: DecodeSettings
) -> list[int]:
    """The numbers of the lines for which `decode_file` would not write these outputs."""
    found = (_as_line(beams, settings).strip() for beams in model.search(inputs, settings))
    pairs = enumerate(zip(found, outputs, strict=True), start=1)
    return [number for number, (ours, theirs) in pairs if ours != theirs.strip()]


def _located(model: Model, line: str, source: StrPath | None) -> str:
    """As in datagen, a file is looked for beside the list that names it, and then from here."""
    return located(line.strip(), source) if source and model._reads_files and line.strip() else line


def _as_line(outputs: list[Output], settings: DecodeSettings) -> str:
    is_table = settings.return_beams or settings.write_beam_scores
    cells = []
    for output in outputs:
        cells.append(re.sub("[\r\n\t]" if is_table else "[\r\n]", " ", output.text))
        if settings.write_beam_scores:
            cells.append(f"{output.score:.2f}")
    return "\t".join(cells)


def _answer(
    respond: Callable[[list[str], int], list[str]],
    source: StrPath | None,
    destination: StrPath | None,
    encoding: str,
    prompt: str,
    model: Model,
) -> None:
    """Writes what `respond` makes of each group of lines, given the number of its first."""
    path = Path(destination).expanduser() if destination else None
    if source and path and path.is_file() and path.resolve() == Path(source).expanduser().resolve():
        raise UserError(f"The output would overwrite the input {source}. Name another file.")
    done, reported = 0, time.monotonic()
    groups = _file_groups(source, encoding) if source else _input_groups(encoding, prompt)
    size = _FILES_PER_GROUP if model._reads_files else _LINES_PER_GROUP
    with atomic.writing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        for lines in (group[i : i + size] for group in groups for i in range(0, len(group), size)):
            answers = respond(lines, done + 1)
            file.write("".join(f"{answer}\n" for answer in answers).encode(errors="replace"))
            file.flush()
            done += len(lines)
            if not prompt and time.monotonic() - reported > _SECONDS_PER_REPORT:
                _log.info("%s lines are done.", f"{done:,}")
                reported = time.monotonic()


def _file_groups(path: StrPath, encoding: str) -> Iterator[list[str]]:
    if Path(path).expanduser().is_file():  # Broken bytes come out now, not after hours of work.
        for _ in read_lines(path, encoding):
            pass
    lines = read_lines(path, encoding)
    while group := list(itertools.islice(lines, _LINES_PER_GROUP)):
        yield group


def _input_groups(encoding: str, prompt: str) -> Iterator[list[str]]:
    print(prompt, end="", file=sys.stderr, flush=True)
    for group in line_groups(sys.stdin.buffer, "Standard input", encoding):
        yield group
        print(prompt, end="", file=sys.stderr, flush=True)
