"""The loaded model that users hold: text in, text out."""

import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from t2t_lite.errors import UserError
from t2t_lite.inference.codec import Codec, warn_of_lines
from t2t_lite.inference.runner import Runner
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.tokens import Judged
from t2t_lite.models.t2t_model import T2TModel

__all__ = ["Model", "Output"]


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
    is logged as a warning with its line number. Where the inputs are images or recordings, a line
    is a file's path; one that cannot be read gets a warning too, and no output.
    """

    def __init__(self, model: T2TModel) -> None:
        self._t2t_model = model
        self._codec = Codec(model.problem_hparams, model.hparams)
        self._runner = Runner(model)

    @property
    def has_inputs(self) -> bool:
        """False for a language model."""
        return self._t2t_model.problem_hparams.has_inputs

    def decode(
        self,
        lines: Iterable[str],
        beam_size: int | None = None,
        alpha: float | None = None,
        **settings: Any,
    ) -> list[str]:
        """The best output for each line, in order, and "" for a blank one.

        Args:
            lines: Inputs, or a language model's prompts.
            beam_size: The width of the search. 1 is greedy. The default is the model's, usually 4.
            alpha: The length penalty. The default is the model's.
            **settings: Others of `DecodeSettings`.
        """
        if {"return_beams", "write_beam_scores"} & settings.keys():
            raise UserError("decode gives one text a line. Call search for beams and scores.")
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
        beam_size = settings.beam_size or self._t2t_model.hparams.decode_beam_size
        if self._t2t_model.is_sampling and beam_size > 1:
            raise UserError("sampling_method=random draws one output. Decode with beam_size=1.")
        texts = _numbered(lines, first_line)
        filled = {number: text for number, text in texts.items() if text}
        rows = self._codec.sources(filled, settings.max_input_size, may_skip=True)
        extra = self._codec.extra_length if settings.extra_length is None else settings.extra_length
        found = self._runner.search(list(rows.values()), settings, extra, [(0, n) for n in rows])
        text = functools.partial(self._codec.text, keep_markers=settings.keep_markers)
        outputs = {
            number: [Output(text(h.ids), h.score, h.is_cut) for h in hypotheses]
            for number, hypotheses in zip(rows, found, strict=True)
        }
        warn_of_lines(
            [number for number in outputs if outputs[number][0].is_cut],
            "the output stops at the length limit. Raise extra_length or max_length.",
        )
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

    @property
    def _reads_files(self) -> bool:
        problem = self._t2t_model.problem_hparams
        return self.has_inputs and problem.feature("inputs").kind in ("image", "audio")

    def _describe(self) -> str:
        return self._runner.replicas.describe(self._t2t_model.compute_dtype)

    def _judge(self, given: dict[int, str], wanted: dict[int, str]) -> list[Judged]:
        """Inputs and targets come by their line numbers."""
        rows = {"targets": self._codec.targets(wanted)}
        if self.has_inputs:
            rows["inputs"] = self._codec.sources(given)
        return self._runner.judge([{f: rows[f][number] for f in rows} for number in wanted])


def _numbered(lines: Iterable[Any], first: int) -> dict[int, str]:
    if isinstance(lines, str | bytes):
        raise TypeError("Give a list of lines, not one string.")
    return {number: os.fspath(line).strip() for number, line in enumerate(lines, start=first)}
