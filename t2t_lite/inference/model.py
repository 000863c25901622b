"""The loaded model that users hold: text in, text out."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from t2t_lite.data_generators.text_encoder import EOS_ID
from t2t_lite.errors import UserError
from t2t_lite.inference.runner import Runner
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.tokens import Judged
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching

__all__ = ["Model", "Output"]

_USUAL_EXTRA_LENGTH = 100
_LONGEST_TARGET_SCORED = 2048  # Memory grows with the square of it.
_MOST_LINES_IN_A_WARNING = 20

_log = logging.getLogger(__name__)


class Output(NamedTuple):
    """One result of decoding a line.

    Attributes:
        text: The output. For a language model, it is what follows the prompt.
        score: Its log-probability, which a beam search divides by the length penalty.
        is_cut: Whether it met the length limit before it had ended.
    """

    text: str
    score: float
    is_cut: bool


class Model:
    """A model with its vocabularies. `t2t_lite.load` makes one.

    Lines are stripped of the white space around them. Whatever is truncated, on the way in or out,
    is logged as a warning with its line number.
    """

    def __init__(self, model: T2TModel) -> None:
        self._t2t_model = model
        self._problem = model.problem_hparams
        self._runner = Runner(model)
        hparams = model.hparams
        self._input_limit = hparams.max_input_seq_length or batching.max_length(hparams)
        self._target_limit = max(hparams.max_target_seq_length, _LONGEST_TARGET_SCORED)
        self._extra_length = max(hparams.max_target_seq_length, _USUAL_EXTRA_LENGTH)

    @property
    def has_inputs(self) -> bool:
        """False for a language model."""
        return self._problem.has_inputs

    def decode(
        self, lines: Iterable[str], beam_size: int = 4, alpha: float = 0.6, **settings: Any
    ) -> list[str]:
        """The best output for each line, in order, and "" for a blank one.

        Args:
            lines: Inputs, or a language model's prompts.
            beam_size: The width of the search. 1 is greedy.
            alpha: The length penalty.
            **settings: `extra_length`, `max_input_size` or `batch_size` of `DecodeSettings`.
        """
        if {"return_beams", "write_beam_scores"} & settings.keys():
            raise UserError("decode gives one text for each line. Call search for beams and scores.")
        found = self.search(lines, DecodeSettings(beam_size, alpha, **settings))
        return [outputs[0].text if outputs else "" for outputs in found]

    def search(
        self, lines: Iterable[str], settings: DecodeSettings | None = None, first_line: int = 1
    ) -> list[list[Output]]:
        """The outputs for each line, best first, and none for a blank one.

        Args:
            lines: Inputs, or a language model's prompts.
            settings: With `return_beams`, each line has up to `beam_size` outputs, and else one.
            first_line: The number of the first line, for warnings and to seed sampling.
        """
        settings = settings or DecodeSettings()
        if self._t2t_model.is_sampling and settings.beam_size > 1:
            raise UserError("sampling_method=random draws one output. Decode with beam_size=1.")
        texts = _numbered(lines, first_line)
        rows = self._sources({n: text for n, text in texts.items() if text}, settings)
        extra_length = self._extra_length if settings.extra_length is None else settings.extra_length
        keys = [(0, number) for number in rows]
        found = self._runner.search(list(rows.values()), settings, extra_length, keys)
        outputs = {
            number: [Output(self._text("targets", h.ids), h.score, h.is_cut) for h in hypotheses]
            for number, hypotheses in zip(rows, found, strict=True)
        }
        cut = [number for number in outputs if outputs[number][0].is_cut]
        _warn(cut, "the output stops at the length limit. Raise extra_length for a longer one.")
        return [outputs.get(number, []) for number in texts]

    def score(self, inputs: Iterable[str] | None, targets: Iterable[str]) -> list[float]:
        """The log-probability of each target, EOS included. A language model takes no inputs."""
        wanted = _numbered(targets, 1)
        given = dict.fromkeys(wanted, "") if inputs is None else _numbered(inputs, 1)
        if len(given) != len(wanted):
            raise UserError(f"There are {len(given)} inputs for {len(wanted)} targets. Pair them.")
        if self.has_inputs and inputs is None:
            raise UserError("This model scores targets given inputs. Give the inputs too.")
        if not self.has_inputs and any(given.values()):
            raise UserError("A language model scores targets alone. Give no inputs.")
        return [float(judged.log_probs.sum()) for judged in self._judge(given, wanted)]

    def _judge(self, given: dict[int, str], wanted: dict[int, str]) -> list[Judged]:
        """Inputs and targets come by their line numbers."""
        rows = {"targets": self._encoded("targets", wanted)}
        _truncate(rows["targets"], self._target_limit, "target", "It is scored that far.")
        if self.has_inputs:
            rows["inputs"] = self._sources(given, DecodeSettings())
        return self._runner.judge([{f: rows[f][number] for f in rows} for number in wanted])

    def _sources(self, texts: dict[int, str], settings: DecodeSettings) -> dict[int, list[int]]:
        """The ids that a search starts from, within the length limit."""
        rows = self._encoded("inputs" if self.has_inputs else "targets", texts)
        if not self.has_inputs:  # A prompt has not ended.
            rows = {number: ids[:-1] for number, ids in rows.items()}
        limit = settings.max_input_size if settings.max_input_size > 0 else self._input_limit
        cure = "Split the line, or raise max_input_size."
        for number in _truncate(rows, limit, "input", cure):
            # A model that was trained on truncated inputs saw them without EOS.
            is_as_trained = limit == self._t2t_model.hparams.max_input_seq_length
            if self.has_inputs and not is_as_trained:
                rows[number][-1] = EOS_ID
        return rows

    def _encoded(self, feature: str, texts: dict[int, str]) -> dict[int, list[int]]:
        encoder, prefix = self._problem.vocabulary[feature], self._problem.prefix.get(feature, "")
        rows = {}
        for number, text in texts.items():
            try:
                ids = encoder.encode(prefix + text)
            except UserError:
                raise
            except (KeyError, ValueError) as error:
                raise UserError(
                    f"Line {number}: the vocabulary of the {feature} cannot spell it ({error}). "
                    "Mend the line."
                ) from None
            rows[number] = [ids] if isinstance(ids, int) else [*ids, EOS_ID]
        return rows

    def _text(self, feature: str, ids: Sequence[int]) -> str:
        text = self._problem.vocabulary[feature].decode(ids)
        return text.removeprefix(self._problem.prefix.get(feature, ""))


def _numbered(lines: Iterable[str], first: int) -> dict[int, str]:
    if isinstance(lines, str | bytes):
        raise TypeError("Give a list of lines, not one string.")
    return {number: line.strip() for number, line in enumerate(lines, start=first)}


def _truncate(rows: dict[int, list[int]], limit: int, what: str, advice: str) -> list[int]:
    """Shortens the rows in place, and returns the numbers of those that it changed."""
    cut = [number for number, ids in rows.items() if len(ids) > limit]
    for number in cut:
        del rows[number][limit:]
    _warn(cut, f"the {what} is truncated to {limit:,} tokens. {advice}")
    return cut


def _warn(numbers: Sequence[int], message: str) -> None:
    for start in range(0, len(numbers), _MOST_LINES_IN_A_WARNING):
        some = numbers[start : start + _MOST_LINES_IN_A_WARNING]
        _log.warning("line%s %s: %s", "s" * (len(some) > 1), ", ".join(map(str, some)), message)
