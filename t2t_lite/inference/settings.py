"""How to decode: the names that `--decode_hparams` takes."""

import dataclasses
import re
from typing import Any, Self

from t2t_lite import t2t_settings
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.known_hparams import Rule, between

__all__ = ["DecodeSettings"]

_MOST_OUTPUTS = 1024
_LONGEST_OUTPUT = 100_000

# The settings that a model has a default for, each with a value of its type.
_OF_THE_MODEL: dict[str, Any] = {
    "beam_size": 1,
    "alpha": 0.0,
    "beam_rule": "t2t",
    "min_length": 0,
    "max_length": 0,
    "no_repeat_ngram_size": 0,
}


@dataclasses.dataclass(frozen=True)
class DecodeSettings:
    """How to search. Where a setting is None, the model's `decode_*` hparam of that name holds.

    Attributes:
        beam_size: The width of the search. 1 is greedy.
        alpha: The length penalty. More of it favours longer outputs.
        extra_length: By how many ids an output may be longer than its input. The default is 100,
            or the model's `max_target_seq_length` if that is more.
        max_input_size: Inputs are cut to this many ids, EOS included. The default is the model's
            own limit.
        batch_size: The most lines that are decoded together. The default fits the model's size.
        return_beams: Whether to give every beam, and not just the best.
        write_beam_scores: Whether a file has each output's score after it.
        beam_rule: How beams are scored and ended: `t2t`; or `hub` or `hub_early`, which are
            `transformers` without and with `early_stopping`.
        min_length, max_length: Bounds on an output's ids, EOS included. 0 sets none.
        no_repeat_ngram_size: No run of this many ids comes twice in an output. 0 allows any.
        keep_markers: Whether outputs show T5's sentinels, which `transformers` leaves out too.
        n_best: How many outputs to give: the best beams, or independent draws.
        temperature: Above 0, ids are drawn at random, from the logits divided by it.
        top_k, top_p: Draws are among the k likeliest ids, and then among the fewest of those that
            have p of their probability. Either makes the temperature 1, unless that is given.
        seed: With the line's number, it decides the draws.
        mbr: Of so many beams or draws, gives that with the highest mean chrF against all of them.
        split_sentences: A language such as `en`, by whose rules each line is cut into sentences.
            They are decoded apart, and joined again.
    """

    beam_size: int | None = None
    alpha: float | None = None
    _: dataclasses.KW_ONLY
    extra_length: int | None = None
    max_input_size: int = -1
    batch_size: int | None = None
    return_beams: bool = False
    write_beam_scores: bool = False
    beam_rule: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    no_repeat_ngram_size: int | None = None
    keep_markers: bool = False
    n_best: int = 1
    temperature: float | None = None
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0
    mbr: int = 0
    split_sentences: str = ""

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        self._hparams().override_from_dict(given)  # Checks types and ranges.
        if self.max_input_size == 1:
            raise UserError("max_input_size=1 leaves room for EOS alone. Raise it.")
        if self.mbr and self.n_best > self.mbr:
            raise UserError(f"n_best={self.n_best} is more than mbr={self.mbr}. Lower it.")
        if self.return_beams and (self.n_best > 1 or self.mbr):
            raise UserError("return_beams gives every beam. Drop it, or n_best and mbr.")
        if self.split_sentences and (self.return_beams or self.n_best > 1):
            raise UserError(
                "split_sentences gives one output a line. Drop n_best and return_beams."
            )
        if self.split_sentences and not re.fullmatch(r"[a-z]{2,3}(-\w+)?", self.split_sentences):
            raise UserError("split_sentences takes the code of the inputs' language, such as en.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """The settings in text such as `beam_size=1,alpha=0`."""
        text = re.sub(r"\bbatch_size=0\b,?", "", text)  # T2T's way to ask for the default.
        return cls(**cls._hparams()._parsed(text))

    def _for_model(self, hparams: HParams) -> Any:
        """The same, with the model's defaults filled in."""
        filled = {n: getattr(hparams, f"decode_{n}") for n in _OF_THE_MODEL}
        is_narrowed = self.top_k or self.top_p < 1
        is_random = hparams.sampling_method == "random"
        filled["temperature"] = hparams.sampling_temp if is_random else float(is_narrowed > 0)
        draws = filled["temperature"] if self.temperature is None else self.temperature
        filled["beam_size"] = 1 if draws else max(filled["beam_size"], self._candidates)
        chosen: Any = dataclasses.replace(
            self, **{name: x for name, x in filled.items() if getattr(self, name) is None}
        )
        if draws and chosen.beam_size > 1:
            raise UserError("Sampling draws one output at a time. Drop beam_size, or make it 1.")
        if not draws and (is_narrowed or self.seed):
            raise UserError("top_k, top_p and seed act on sampling. Give a temperature above 0.")
        if not draws and chosen.beam_size < self._candidates:
            raise UserError(f"{self._candidates} outputs need as many beams. Raise beam_size.")
        return chosen

    @property
    def _candidates(self) -> int:
        """How many outputs are made for a line."""
        return (self.beam_size or 1) if self.return_beams else max(self.n_best, self.mbr)

    @property
    def _searched(self) -> int:
        """How many of them come from one search."""
        return 1 if self.temperature else self._candidates

    @classmethod
    def _hparams(cls) -> HParams:
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        others = {"extra_length": 0, "batch_size": 1, "temperature": 0.0}
        return _DecodeHParams(**defaults | _OF_THE_MODEL | others)


class _DecodeHParams(HParams):
    _t2t_names = t2t_settings.DECODE_HPARAMS
    _rules = HParams._rules | {
        "n_best": between(1, _MOST_OUTPUTS),
        "mbr": between(0, _MOST_OUTPUTS),
        "beam_size": between(1, _MOST_OUTPUTS),
        "temperature": Rule(
            lambda value: value == 0 or 0.001 <= value <= 1000, "0, or 0.001 to 1000"
        ),
        "top_k": between(0, 2**31 - 1),
        "top_p": Rule(lambda value: 0 < value <= 1, "above 0 and at most 1"),
        "seed": between(0, 2**63 - 1),
        "alpha": between(0, 10),
        "beam_rule": HParams._rules["decode_beam_rule"],
        **dict.fromkeys(["extra_length", "min_length", "max_length"], between(0, _LONGEST_OUTPUT)),
        "no_repeat_ngram_size": between(0, 100),
    }
