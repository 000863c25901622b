"""Between a user's text and the ids that a model takes, within its length limits."""

import contextlib
import logging
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from t2t_lite.data_generators.encoders.array_encoder import UnreadableError
from t2t_lite.data_generators.problem_hparams import ProblemHParams, forced_ids
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.pipeline import batching
from t2t_lite.special_tokens import EOS_ID

__all__: list[str] = []

_USUAL_EXTRA_LENGTH = 100
_LONGEST_TARGET_SCORED = 2048  # Memory grows with the square of it.
_MOST_LINES_IN_A_WARNING = 20

#: A line's number; or that and a sentence's place in the line.
Key = TypeVar("Key", int, tuple[int, int])

_log = logging.getLogger(__name__)


class Codec:
    """Texts and ids come by their line numbers, which the warnings and errors name.

    Attributes:
        input_limit: The most ids of an input or a prompt: as many as in training.
        target_limit: The most ids of a target that are scored.
        extra_length: By how many ids an output may be longer than its input.
    """

    def __init__(self, problem: ProblemHParams, hparams: HParams) -> None:
        self._problem = problem
        self._trained_limit = hparams.max_input_seq_length
        self.input_limit = self._trained_limit or batching.max_length(hparams)
        self.target_limit = max(hparams.max_target_seq_length, _LONGEST_TARGET_SCORED)
        self.extra_length = max(hparams.max_target_seq_length, _USUAL_EXTRA_LENGTH)
        self._positions = hparams.max_positions if hparams.get("pos") == "emb" else sys.maxsize
        self.input_limit = min(self.input_limit, self._positions)
        self.target_limit = min(self.target_limit, self._positions)
        self.target_limit = problem.feature("targets").length or self.target_limit

    def limit(self, wanted: int) -> int:
        """Of an input. One that is `wanted`, if above 0, replaces the model's own."""
        return min(wanted, self._positions) if wanted > 0 else self.input_limit

    def extra_length_for(self, settings: DecodeSettings) -> int:
        return self.extra_length if settings.extra_length is None else settings.extra_length

    def sources(
        self, texts: dict[Key, str], limit: int = 0, may_skip: bool = False
    ) -> tuple[dict[Key, Any], set[Key]]:
        """The ids or arrays that a search starts from, and which of them are truncated.

        `limit` is a search's `max_input_size`, or 0 in scoring, which has no such setting.
        If it `may_skip`, a line whose file or numbers cannot be read is left out, with a warning.
        """
        setting = "max_input_size" if limit else "the hparam max_input_seq_length"
        limit = self.limit(limit)
        if self._problem.has_inputs:
            rows = self._encoded("inputs", texts, may_skip)
        else:  # A prompt has not ended.
            rows = {number: ids[:-1] for number, ids in self._encoded("targets", texts).items()}
        self._notice_other_forms(texts)
        long = [key for key, ids in rows.items() if len(ids) > limit]
        warn_of_lines(
            long,
            f"the input is truncated to {limit:,} tokens. Split the line, or raise {setting}.",
        )
        return {key: self.shortened(ids, limit) for key, ids in rows.items()}, set(long)

    def _notice_other_forms(self, texts: dict[Key, str]) -> None:
        """A vocabulary has shorter spellings for the form of the text that it was learnt from."""
        source = self._problem.source
        if not self._problem.feature(source).has_eos:
            return
        odd = {key: x for key, x in texts.items() if not x.isascii() and _usual_form(x) != x}
        usual = {key: _usual_form(text) for key, text in odd.items()}
        with contextlib.suppress(UserError):  # A vocabulary of words may know the odd form alone.
            given, other = self._encoded(source, odd), self._encoded(source, usual)
            warn_of_lines(
                [key for key in odd if len(other[key]) < len(given[key])],
                "no-break spaces, or accents stored apart from their letters, are other text to "
                "the model than the usual ones. Use plain spaces, and Unicode's form NFC.",
            )

    def shortened(self, ids: Any, limit: int) -> Any:
        """A source of at most `limit` ids. A model that trained on cut inputs saw no EOS there."""
        has_eos = self._problem.has_inputs and self._problem.feature("inputs").has_eos
        if len(ids) > limit and has_eos and limit != self._trained_limit:
            return [*ids[: limit - 1], EOS_ID]
        return ids[:limit]

    def targets(self, texts: dict[Key, str]) -> tuple[dict[Key, Any], set[Key]]:
        """The ids to score, and which of them are truncated."""
        rows = self._encoded("targets", texts)
        long = [key for key, ids in rows.items() if len(ids) > self.target_limit]
        warn_of_lines(
            long, f"the target is truncated to {self.target_limit:,} tokens, and scored that far."
        )
        return {key: ids[: self.target_limit] for key, ids in rows.items()}, set(long)

    def example(self, line: str, output: str, limit: int) -> dict[str, Any]:
        """The ids of a line that has been decoded, and of its output, without any warning."""
        inputs = self.shortened(self._encoded("inputs", {1: line})[1], self.limit(limit))
        targets = self._encoded("targets", {1: output})[1][: self.target_limit]
        return {"inputs": inputs, "targets": targets}

    def text(self, ids: Sequence[int], keep_markers: bool = False) -> str:
        """The text of an output, given without EOS."""
        encoder = self._problem.vocabulary["targets"]
        if self._problem.feature("targets").step_shape:
            return encoder.decode(ids)
        markers = () if keep_markers else getattr(encoder, "marker_ids", ())
        text = encoder.decode([i for i in ids if i not in markers])
        return text.removeprefix(self._problem.prefix.get("targets", ""))

    def prefixes(self, texts: dict[Key, str]) -> dict[Key, list[int]]:
        """The ids that outputs are to begin with, beyond those that all do."""
        if not self._problem.has_inputs or not self._problem.feature("targets").has_eos:
            raise UserError("Only a model from inputs to text takes prefixes. Give none.")
        rows = self._encoded("targets", {key: text for key, text in texts.items() if text})
        for key, ids in rows.items():
            if len(ids) > self.target_limit:
                raise UserError(
                    f"Line {_line(key)}: the prefix is over {self.target_limit:,} tokens."
                )
        return {key: rows.get(key, [])[len(forced_ids(self._problem)) : -1] for key in texts}

    def pieces(self, feature: str, ids: Sequence[Any]) -> list[str]:
        """How the vocabulary spells each id. Pixels and numbers have their places for names."""
        spell = getattr(self._problem.vocabulary[feature], "decode_list", None)
        if spell is None:
            return list(map(str, range(len(ids))))
        pieces = (piece for i in ids for piece in spell([i]))
        return [
            p.decode(errors="backslashreplace") if isinstance(p, bytes) else str(p) for p in pieces
        ]

    def words(self, feature: str, ids: Sequence[int]) -> list[int]:
        """The number of the word that each id belongs to, not counting the model's prefix."""
        encoder, numbers = self._problem.vocabulary[feature], []
        own = len(self._problem.prefix.get(feature, "").split())
        for end, i in enumerate(ids, start=1):
            text = encoder.decode(ids[:end])
            begun = len(text.split()) + (not text[-1:].strip())  # A space begins the next.
            is_ours = i == EOS_ID or i in getattr(encoder, "start_ids", ())
            numbers.append(-1 if is_ours else max(begun - 1 - own, -1))
        return numbers

    def _encoded(
        self, feature: str, texts: dict[Key, str], may_skip: bool = False
    ) -> dict[Key, Any]:
        encoder, prefix = self._problem.vocabulary[feature], self._problem.prefix.get(feature, "")
        rows, has_eos = {}, self._problem.feature(feature).has_eos
        for number, text in texts.items():
            try:
                ids: Any = encoder.encode(prefix + text)
            except UnreadableError as error:
                if not may_skip:
                    raise UserError(f"Line {_line(number)}: {error}") from None
                warn_of_lines([number], f"its output is left empty. {error}")
                continue
            except UserError:
                raise
            except (KeyError, ValueError) as error:
                raise UserError(
                    f"Line {_line(number)}: the vocabulary of the {feature} cannot spell it "
                    f"({error}). Mend the line."
                ) from None
            rows[number] = [*ids, EOS_ID] if has_eos else np.atleast_1d(ids)
        return rows


def _usual_form(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _line(key: Any) -> int:
    return key[0] if isinstance(key, tuple) else key


def warn_of_lines(keys: Sequence[Any], message: str) -> None:
    numbers = list(dict.fromkeys(map(_line, keys)))
    for start in range(0, len(numbers), _MOST_LINES_IN_A_WARNING):
        some = numbers[start : start + _MOST_LINES_IN_A_WARNING]
        _log.warning("line%s %s: %s", "s" * (len(some) > 1), ", ".join(map(str, some)), message)
