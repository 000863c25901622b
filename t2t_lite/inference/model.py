"""The loaded model that users hold: text in, text out."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.inference import choosing
from t2t_lite.inference.attention import Attention
from t2t_lite.inference.codec import Codec, warn_of_lines
from t2t_lite.inference.engines.engine import Engine, Hypothesis
from t2t_lite.inference.settings import DecodeSettings

__all__ = ["Model", "Output", "Scored"]

_Place = tuple[int, int]  # A line's number, and a sentence's place in it.


class Output(NamedTuple):
    """One result of decoding a line.

    Attributes:
        text: The output. For a language model, it is what follows the prompt.
        score: Its log-probability, which a beam search divides by the length penalty.
        is_cut: Whether it met the length limit before it had ended.
        is_truncated: Whether the end of its input was beyond the limit, and was not read.
    """

    text: str
    score: float
    is_cut: bool
    is_truncated: bool = False


class Scored(NamedTuple):
    """A given target's pieces, EOS included, and the log-probability of each.

    It `is_truncated` if the input or the target was beyond its limit.
    """

    pieces: list[str]
    log_probs: list[float]
    is_truncated: bool = False


class Model:
    """A model with its vocabularies. `t2t_lite.load` makes one.

    Lines are stripped of the white space around them. Whatever is truncated, on the way in or out,
    is logged as a warning with its line number. Where the inputs are images or recordings, a line
    is a file's path; one that cannot be read gets a warning too, and no output.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._problem = engine, engine.problem
        self._codec = Codec(engine.problem, engine.hparams)

    @property
    def has_inputs(self) -> bool:
        """False for a language model."""
        return self._problem.has_inputs

    def decode(
        self,
        lines: Iterable[str],
        beam_size: int | None = None,
        alpha: float | None = None,
        *,
        prefixes: Iterable[str] | None = None,
        **settings: Any,
    ) -> list[str]:
        """The best output for each line, in order, and "" for a blank one.

        Args:
            lines: Inputs, or a language model's prompts.
            beam_size: The width of the search. 1 is greedy. The default is the model's, usually 4.
            alpha: The length penalty. The default is the model's.
            prefixes: For each line, what its output must begin with, or "".
            **settings: Others of `DecodeSettings`.
        """
        if {"return_beams", "n_best", "write_beam_scores"} & settings.keys():
            raise UserError("decode gives one text a line. Call search for beams and scores.")
        found = self.search(lines, DecodeSettings(beam_size, alpha, **settings), prefixes=prefixes)
        return [outputs[0].text if outputs else "" for outputs in found]

    def search(
        self,
        lines: Iterable[str],
        settings: DecodeSettings | None = None,
        *,
        prefixes: Iterable[str] | None = None,
    ) -> list[list[Output]]:
        """The outputs for each line, best first, and none for a blank one.

        Args:
            lines: Inputs, or a language model's prompts.
            settings: With `n_best` or `return_beams`, a line has several outputs, and else one.
            prefixes: As for `decode`. They are in the outputs' texts, and not in their scores.
        """
        return self._search(lines, settings or DecodeSettings(), prefixes)

    def _search(
        self,
        lines: Iterable[str],
        settings: DecodeSettings,
        prefixes: Iterable[str] | None,
        first_line: int = 1,
        may_skip: bool = True,
    ) -> list[list[Output]]:
        """A line's number is for warnings, and seeds its draws. `may_skip` is the codec's."""
        settings = self._checked(settings)
        texts, language = _numbered(lines, first_line), settings.split_sentences
        parts = {
            (number, place): part
            for number, text in texts.items()
            if text
            for place, part in enumerate(choosing.sentences(text, language) if language else [text])
        }
        rows, truncated = self._codec.sources(parts, settings.max_input_size, may_skip)
        starts = {}
        if prefixes is not None:
            if language:
                raise UserError("A prefix begins one output. Drop it, or split_sentences.")
            given = _paired(texts, _numbered(prefixes, first_line), "prefixes")
            starts = self._codec.prefixes({key: given[key[0]] for key in rows})
        spell = functools.partial(self._codec.text, keep_markers=settings.keep_markers)
        by_line: dict[int, list[list[Output]]] = {number: [] for number in texts}
        for key, found in self._hypotheses(rows, starts, settings).items():
            start = starts.get(key, [])
            outputs = [
                Output(spell(start + ids), score, is_cut, key in truncated)
                for ids, score, is_cut in found
            ]
            if settings.mbr:
                places = choosing.mbr_rank([output.text for output in outputs])
                outputs = [outputs[place] for place in places[: settings.n_best]]
            by_line[key[0]].append(outputs)
        joined = {number: _joined(sentences) for number, sentences in by_line.items()}
        warn_of_lines(
            [number for number, outputs in joined.items() if outputs and outputs[0].is_cut],
            "the output stops at the length limit. Raise extra_length or max_length.",
        )
        return list(joined.values())

    def score(self, inputs: Iterable[str] | None, targets: Iterable[str]) -> list[float]:
        """The log-probability of each target, EOS included. A language model takes no inputs."""
        return [sum(scored.log_probs) for scored in self.score_pieces(inputs, targets)]

    def score_pieces(self, inputs: Iterable[str] | None, targets: Iterable[str]) -> list[Scored]:
        """As `score`, piece by piece."""
        wanted = _numbered(targets, 1)
        given = dict.fromkeys(wanted, "") if inputs is None else _numbered(inputs, 1)
        if self.has_inputs and inputs is None:
            raise UserError("This model scores targets given inputs. Give the inputs too.")
        if not self.has_inputs and any(given.values()):
            raise UserError("A language model scores targets alone. Give no inputs.")
        return self._scored(given, _paired(given, wanted, "targets"))

    def attention(self, line: str, output: str | None = None) -> Attention:
        """That of an output, by default the best, to its line. Both are cut to their limits."""
        self._check_attends()
        output = self.decode([line])[0] if output is None else output
        [example], _ = self._examples({1: line.strip()}, {1: output.strip()})
        return self._attention(example)

    def _attention_of_decoded(self, line: str, output: str, max_input_size: int) -> Attention:
        """The input is cut as the search has cut it, which has warned of that already."""
        self._check_attends()
        return self._attention(self._codec.example(line.strip(), output.strip(), max_input_size))

    def _check_attends(self) -> None:
        if not self._attends:
            raise UserError("Attention is shown for a model from text to text, and no other.")

    def _attention(self, example: dict[str, Any]) -> Attention:
        sides = [(feature, example[feature]) for feature in ("inputs", "targets")]
        pieces = [self._codec.pieces(*side) for side in sides]
        words = [self._codec.words(*side) for side in sides]
        return Attention(self._engine.attend(example), pieces[0], pieces[1], words[0], words[1])

    @property
    def _reads_files(self) -> bool:
        return self.has_inputs and self._problem.feature("inputs").is_file

    @property
    def _attends(self) -> bool:
        features = map(self._problem.feature, self._problem.modality)
        return self.has_inputs and all(feature.has_eos for feature in features)

    def _checked(self, settings: DecodeSettings) -> Any:
        """With the model's defaults, and refused if this kind of model would ignore any."""
        chosen = settings._for_model(self._engine.hparams)
        if settings.split_sentences and not self._attends:
            raise UserError("split_sentences is for a model from text to text. Drop it.")
        if (chosen.temperature or settings.mbr) and not self._problem.is_autoregressive:
            raise UserError("Classes and numbers are not searched for. Drop sampling and mbr.")
        return chosen

    def _hypotheses(
        self, rows: dict[_Place, Any], starts: dict[_Place, list[int]], settings: DecodeSettings
    ) -> dict[_Place, list[Hypothesis]]:
        """A row that is sampled goes to the engine once for each draw."""
        draws = settings._candidates // settings._searched
        runs = [(key, draw) for key in rows for draw in range(draws)]
        seeds = [(_mixed(settings.seed, place, draw), line) for (line, place), draw in runs]
        extra = self._codec.extra_length_for(settings)
        prefixes = [starts[key] for key, _ in runs] if any(starts.values()) else None
        found = self._engine.search(
            [rows[key] for key, _ in runs], settings, extra, seeds, prefixes
        )
        joined: dict[_Place, list[Hypothesis]] = {key: [] for key in rows}
        for (key, _), hypotheses in zip(runs, found, strict=True):
            joined[key] += hypotheses
        return {key: sorted(each, key=lambda h: -h.score) for key, each in joined.items()}

    def _examples(self, given: dict[int, str], wanted: dict[int, str]) -> tuple[list, set[int]]:
        """Inputs and targets come by their line numbers, and so do those that are truncated."""
        rows: dict[str, dict[int, Any]] = {}
        rows["targets"], truncated = self._codec.targets(wanted)
        if self.has_inputs:
            rows["inputs"], long = self._codec.sources(given)
            truncated |= long
        return [{name: rows[name][number] for name in rows} for number in wanted], truncated

    def _scored(self, given: dict[int, str], wanted: dict[int, str]) -> list[Scored]:
        examples, truncated = self._examples(given, wanted)
        pieces = (self._codec.pieces("targets", example["targets"]) for example in examples)
        log_probs = (judged.log_probs.tolist() for judged in self._engine.score(examples))
        return list(map(Scored, pieces, log_probs, (number in truncated for number in wanted)))


def _mixed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0] >> 1) if any(numbers) else 0


def _joined(sentences: Sequence[list[Output]]) -> list[Output]:
    if len(sentences) <= 1:
        return sentences[0] if sentences else []
    texts, scores, are_cut, are_truncated = zip(*(each[0] for each in sentences), strict=True)
    return [Output(choosing.paragraph(texts), sum(scores), any(are_cut), any(are_truncated))]


def _paired(lines: dict[int, str], others: dict[int, str], name: str) -> dict[int, str]:
    if len(lines) != len(others):
        raise UserError(f"There are {len(lines)} inputs for {len(others)} {name}. Pair them.")
    return others


def _numbered(lines: Iterable[Any], first: int) -> dict[int, str]:
    if isinstance(lines, str | bytes):
        raise TypeError("Give a list of lines, not one string.")
    return {number: os.fspath(line).strip() for number, line in enumerate(lines, start=first)}
