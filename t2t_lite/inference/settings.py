"""How to decode: the names that `--decode_hparams` takes."""

import dataclasses
import re
from typing import Any, Self

from t2t_lite import t2t_settings
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams

__all__ = ["DecodeSettings"]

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
    """

    beam_size: int | None = None
    alpha: float | None = None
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

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        self._hparams().override_from_dict(given)  # Checks types and ranges.
        if self.max_input_size == 1:
            raise UserError("max_input_size=1 leaves room for EOS alone. Raise it.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """The settings in text such as `beam_size=1,alpha=0`."""
        text = re.sub(r"\bbatch_size=0\b,?", "", text)  # T2T's way to ask for the default.
        return cls(**cls._hparams().parsed(text))

    def _for_model(self, hparams: HParams) -> Any:
        """The same, with the model's defaults filled in."""
        unset = [name for name in _OF_THE_MODEL if getattr(self, name) is None]
        return dataclasses.replace(self, **{n: getattr(hparams, f"decode_{n}") for n in unset})

    @classmethod
    def _hparams(cls) -> HParams:
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        return _DecodeHParams(**defaults | _OF_THE_MODEL | {"extra_length": 0, "batch_size": 1})


class _DecodeHParams(HParams):
    _t2t_names = t2t_settings.DECODE_HPARAMS
