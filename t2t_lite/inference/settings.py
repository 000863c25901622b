"""How to decode: the names that `--decode_hparams` takes."""

import dataclasses
from typing import Self

from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams

__all__ = ["DecodeSettings"]


@dataclasses.dataclass(frozen=True)
class DecodeSettings:
    """T2T's decoding hparams.

    Attributes:
        beam_size: The width of the search. 1 is greedy.
        alpha: The length penalty. More of it favours longer outputs. The default is the model's
            `decode_alpha`.
        extra_length: By how many ids an output may be longer than its input. The default is 100,
            or the model's `max_target_seq_length` if that is more.
        max_input_size: Inputs are cut to this many ids, EOS included. The default is the model's
            own limit.
        batch_size: The most lines that are decoded together.
        return_beams: Whether to give every beam, and not just the best.
        write_beam_scores: Whether a file has each output's score after it.
    """

    beam_size: int = 4
    alpha: float | None = None
    extra_length: int | None = None
    max_input_size: int = -1
    batch_size: int = 64
    return_beams: bool = False
    write_beam_scores: bool = False

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        self._hparams().override_from_dict(given)  # Checks types and ranges.
        if self.max_input_size == 1:
            raise UserError("max_input_size=1 leaves room for EOS alone. Raise it.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """The settings in text such as `beam_size=1,alpha=0`."""
        return cls(**cls._hparams().parsed(text))

    @classmethod
    def _hparams(cls) -> HParams:
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        return HParams(**defaults | {"alpha": 0.0, "extra_length": 0})
