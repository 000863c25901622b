"""Checks a request against the limits, and makes it a job for the batcher."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.inference.model import Model, Output
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.serving.batcher import Job
from t2t_lite.serving.limits import Limits, RefusalError

__all__: list[str] = []


class Jobs:
    """`settings` are the server's, to which a request's are added."""

    def __init__(self, model: Model, settings: DecodeSettings, limits: Limits) -> None:
        if settings.write_beam_scores:
            raise UserError("The server always gives scores. Drop write_beam_scores.")
        self.model, self.limits, self._settings = model, limits, settings
        self.usual = model._checked(settings)

    def decoding(
        self, lines: list[str], prefixes: list[str] | None, changes: Mapping[str, Any]
    ) -> Job:
        self._check_lines(lines, self.model._problem.source)
        if prefixes is not None:
            self._check_lines(prefixes, "targets", like=lines)
        settings = self._settings_with(changes)
        run = functools.partial(self._decode, settings, prefixes is not None)
        # A draw depends on the line's number, and so on what else is in the call.
        kind = None if settings.temperature else (settings, prefixes is None)
        return Job(run, list(zip(lines, prefixes or lines, strict=True)), kind)

    def _decode(
        self, settings: DecodeSettings, has_prefixes: bool, items: list
    ) -> list[list[Output]]:
        lines, prefixes = ([item[side] for item in items] for side in (0, 1))
        return self.model._search(
            lines, settings, prefixes if has_prefixes else None, may_skip=False
        )

    def scoring(self, inputs: list[str] | None, targets: list[str]) -> Job:
        self._check_lines(targets, "targets")
        if (inputs is not None) != self.model.has_inputs:
            raise UserError("Give inputs too." if inputs is None else "This model takes no inputs.")
        if inputs is not None:
            self._check_lines(inputs, "inputs", like=targets)
        pairs = list(zip(inputs or [""] * len(targets), targets, strict=True))
        return Job(lambda items: self.model.score_pieces(*zip(*items, strict=True)), pairs, "score")

    def attending(self, line: str, output: str) -> Job:
        self._check_lines([line], self.model._problem.source)
        self._check_lines([output], "targets")
        return Job(lambda _: [self.model.attention(line, output)], [line])

    def searching(self, rows: list[list[int]]) -> Job:
        """For ids, with the server's own settings."""
        self._check_count(rows)
        model, usual = self.model, self.usual
        size = model._problem.feature(model._problem.source).vocab_size
        limit = model._codec.limit(usual.max_input_size)
        for number, ids in enumerate(rows, start=1):
            if len(ids) > limit:
                raise RefusalError(413, f"Example {number} has over {limit:,} ids. Split it.")
            if not all(0 <= i < size for i in ids) or (model.has_inputs and not any(ids)):
                raise UserError(f"Example {number}: give ids below {size:,}, and not just 0.")
        if usual.temperature or usual.mbr or usual.split_sentences:
            raise UserError("This route takes no sampling, mbr or split_sentences. Use /v1/decode.")
        extra = model._codec.extra_length_for(usual)
        return Job(lambda items: model._engine.search(items, usual, extra), rows, "ids")

    def _settings_with(self, changes: Mapping[str, Any]) -> Any:
        beams, length = self.limits.max_beam_size, self.limits.max_output_length
        bounds = dict.fromkeys(["beam_size", "n_best", "mbr"], beams)
        bounds |= dict.fromkeys(["extra_length", "min_length", "max_length"], length)
        for name, bound in bounds.items():
            if changes.get(name, 0) > bound:
                raise UserError(f"This server takes a {name} of at most {bound:,}. Lower it.")
        return self.model._checked(dataclasses.replace(self._settings, **changes))

    def _check_count(self, lines: Sequence) -> None:
        if len(lines) > self.limits.max_lines:
            raise RefusalError(413, f"Send at most {self.limits.max_lines:,} lines at a time.")
        if not lines:
            raise UserError("The request has no lines. Give it some.")

    def _check_lines(self, lines: list[str], feature: str, like: list[str] | None = None) -> None:
        self._check_count(lines)
        if like is not None and len(like) != len(lines):
            raise UserError(
                f"One list has {len(like)} lines, and the other {len(lines)}. Pair them."
            )
        is_file, limit = (
            self.model._problem.feature(feature).is_file,
            self.limits.max_line_characters,
        )
        for number, line in enumerate(lines, start=1):
            if is_file and not (line.startswith("data:") and ";base64," in line):
                # The library would take it for the path of a file on this machine.
                raise UserError(f"Line {number}: send the file as data:TYPE;base64,CONTENT.")
            if not is_file and len(line) > limit:
                raise RefusalError(413, f"Line {number} has over {limit:,} characters. Split it.")
            try:
                line.encode()
            except UnicodeEncodeError:
                raise UserError(f"Line {number} has half of a surrogate pair. Mend it.") from None
