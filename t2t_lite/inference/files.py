"""Decodes and scores files and pipes, a line out for each line in: what `t2t-decoder` does."""

import contextlib
import itertools
import json
import logging
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.encoders.array_encoder import located
from t2t_lite.data_generators.sources import plain_text
from t2t_lite.data_generators.sources.lines import line_groups
from t2t_lite.errors import UserError
from t2t_lite.inference.model import Model, Output, Scored
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["decode_file", "score_file"]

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
    as_json: bool = False,
    with_prefixes: bool = False,
    with_alignments: bool = False,
    attention_dir: StrPath | None = None,
) -> None:
    """Writes a line of UTF-8 for each line of `source`.

    Args:
        model: From `t2t_lite.load`.
        source: A text file, or a wildcard. By default standard input, answered as it arrives.
        destination: A file, which appears only when whole. The default is standard output.
        settings: How to search, and whether to write all beams and their scores.
        encoding: Of a source that is not UTF-8.
        prompt: Shown on standard error whenever standard input is awaited.
        as_json: Writes JSON Lines, which keep everything, in place of plain text.
        with_prefixes: Whether a tab in a line is followed by what its output must begin with.
        with_alignments: Adds the best output's aligned words, as in `0-0 2-1`.
        attention_dir: Gets the best output's attention, as `line-N.svg` and `line-N.npz`.
    """
    chosen = settings or DecodeSettings()
    model._checked(chosen)
    if chosen.split_sentences and (with_alignments or attention_dir):
        raise UserError("Attention is of one sentence at a time. Drop split_sentences.")

    def answer(number: int, line: str, outputs: list[Output]) -> str:
        record: dict[str, Any] = {"line": number, "input": line.strip()}
        record["outputs"] = [output._asdict() for output in outputs]
        pairs = []
        if outputs and (with_alignments or attention_dir):
            attention = model._attention_of_decoded(line, outputs[0].text, chosen.max_input_size)
            pairs = attention.alignment()
            if attention_dir:
                attention.save(Path(attention_dir).expanduser() / f"line-{number}")
        if as_json:
            return _json(record | ({"alignment": pairs} if with_alignments else {}))
        if with_alignments and outputs:
            return f"{_as_line(outputs, chosen, True)}\t{' '.join(f'{i}-{j}' for i, j in pairs)}"
        return _as_line(outputs, chosen)

    def decode(lines: list[str], first_line: int) -> list[str]:
        prefixes = None
        if with_prefixes:
            lines, prefixes = ([line.partition("\t")[i] for line in lines] for i in (0, 2))
        inputs = [_located(model, line, source) for line in lines]
        found = model._search(inputs, chosen, prefixes, first_line)
        return list(map(answer, itertools.count(first_line), lines, found))

    groups = _groups(source, encoding, prompt, is_plain=not with_prefixes)
    _answer(decode, groups, _checked(destination, source), bool(prompt), model)


def score_file(
    model: Model,
    source: StrPath | None = None,
    destination: StrPath | None = None,
    *,
    encoding: str = "utf-8",
    as_json: bool = False,
) -> None:
    """Writes the mean loss per token of each `input<TAB>target` line, as `decode_file` would.

    A language model's lines are targets alone. JSON Lines have the score of each piece too.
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
        found = model._scored(*({n: pair[side] for n, pair in pairs.items()} for side in (0, 1)))
        by_line = dict(zip(pairs, found, strict=True))
        return [answer(n, by_line.get(n)) for n in range(first_line, first_line + len(lines))]

    def answer(number: int, scored: Scored | None) -> str:
        if scored is None:
            return _json({"line": number}) if as_json else ""
        total = sum(scored.log_probs)
        loss = 0 - total / len(scored.log_probs)
        record = {"line": number, "loss": loss, "score": total, **scored._asdict()}
        return _json(record) if as_json else f"{loss:.6f}"

    groups = _groups(source, encoding, "", is_plain=not model.has_inputs)
    _answer(score, groups, _checked(destination, source), False, model)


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


def _json(record: dict[str, Any]) -> str:
    """On one line for any reader, and without the NaN and Infinity that JSON lacks."""

    def finite(x: Any) -> Any:
        if isinstance(x, dict):
            return {name: finite(value) for name, value in x.items()}
        if isinstance(x, list):
            return list(map(finite, x))
        return None if isinstance(x, float) and not math.isfinite(x) else x

    text = json.dumps(finite(record), ensure_ascii=False)
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _as_line(outputs: list[Output], settings: DecodeSettings, is_table: bool = False) -> str:
    is_table |= settings.return_beams or settings.write_beam_scores or settings.n_best > 1
    cells = []
    for output in outputs:
        cells.append(re.sub("[\r\n\t]" if is_table else "[\r\n]", " ", output.text))
        if settings.write_beam_scores:
            cells.append(f"{output.score:.2f}")
    return "\t".join(cells)


def _checked(destination: StrPath | None, source: StrPath | None) -> Path | None:
    path = Path(destination).expanduser() if destination else None
    for each in plain_text.matching(source) if source and path and path.is_file() else ():
        if path and path.resolve() == Path(each).expanduser().resolve():
            raise UserError(f"The output would overwrite the input {each}. Name another file.")
    return path


def _answer(
    respond: Callable[[list[str], int], list[str]],
    groups: Iterator[list[str]],
    path: Path | None,
    is_typed: bool,
    model: Model,
) -> None:
    """Writes what `respond` makes of each group of lines, given the number of its first."""
    done, reported = 0, time.monotonic()
    size = _FILES_PER_GROUP if model._reads_files else _LINES_PER_GROUP
    with atomic.writing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        for lines in (group[i : i + size] for group in groups for i in range(0, len(group), size)):
            answers = respond(lines, done + 1)
            file.write("".join(f"{answer}\n" for answer in answers).encode(errors="replace"))
            file.flush()
            done += len(lines)
            if not is_typed and time.monotonic() - reported > _SECONDS_PER_REPORT:
                _log.info("%s lines are done.", f"{done:,}")
                reported = time.monotonic()


def _groups(
    path: StrPath | None, encoding: str, prompt: str, is_plain: bool
) -> Iterator[list[str]]:
    if not path:
        yield from _input_groups(encoding, prompt)
        return
    if not plain_text.is_pipe(path):  # Broken bytes come out now, not after hours of work.
        for _ in plain_text.joined_lines(path, encoding, is_checked=False):
            pass
    lines = plain_text.joined_lines(path, encoding, is_checked=is_plain)
    while group := list(itertools.islice(lines, _LINES_PER_GROUP)):
        yield group


def _input_groups(encoding: str, prompt: str) -> Iterator[list[str]]:
    print(prompt, end="", file=sys.stderr, flush=True)
    for group in line_groups(sys.stdin.buffer, "Standard input", encoding):
        yield group
        print(prompt, end="", file=sys.stderr, flush=True)
