"""`DatagenConfig`: the flags of `t2t-datagen` that override a text problem's own settings."""

import dataclasses
from typing import Any

from t2t_lite import limits
from t2t_lite.data_generators.records import beam_runner
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath


class VocabType:
    """The kinds of vocabulary."""

    SENTENCEPIECE = "sentencepiece"
    SUBWORD = "subword"  # T2T's own.
    CHARACTER = "character"  # Bytes of UTF-8.
    TOKEN = "token"  # Words between white space.
    SYMBOL = "symbol"  # Characters, phones and feature tags, as each side writes them.


VOCAB_TYPES = tuple(value for name, value in vars(VocabType).items() if name.isupper())
FILTERS = ("max_length_ratio", "drop_duplicates", "drop_copies")
#: The attributes of a text problem that the configuration can override.
PROBLEM_SETTINGS = ("vocab_type", "approx_vocab_size", "oov_token", "inputs_prefix", *FILTERS)


@dataclasses.dataclass(frozen=True)
class DatagenConfig:
    """The keywords of `datagen.generate`. `t2t-datagen --help` describes each."""

    vocab_type: str | None = None
    approx_vocab_size: int | None = None
    max_length: int | None = None
    inputs_prefix: str | None = None
    vocab_from: StrPath | None = None
    add_pieces: int | None = None
    source_language: str | None = None
    target_language: str | None = None
    max_length_ratio: float | None = None
    drop_duplicates: bool | None = None
    drop_copies: bool | None = None
    clean: bool | None = None
    beam_pipeline_options: str | None = None

    def __post_init__(self) -> None:
        if self.vocab_type is not None and self.vocab_type not in VOCAB_TYPES:
            raise UnknownNameError("vocab_type", self.vocab_type, VOCAB_TYPES)
        if (self.approx_vocab_size or 0) > limits.VOCABULARY_ENTRIES:
            raise UserError(f"--approx_vocab_size must be at most {limits.VOCABULARY_ENTRIES:,}.")
        if self.max_length_ratio is not None and not self.max_length_ratio >= 1:
            raise UserError("--max_length_ratio is of the longer side. Give 1 or more, such as 3.")
        for name in ("add_pieces", "source_language", "target_language"):
            if getattr(self, name) and self.vocab_from is None:
                raise UserError(f"--{name} has no meaning without --vocab_from. Drop it.")
        if self.beam_pipeline_options:
            beam_runner.parse_options(self.beam_pipeline_options)


class OverridableProperty:
    """A read-only property that an instance attribute can override, as it can a class attribute.

    T2T's problems declare their settings as properties, which Python would not let a flag replace.
    """

    def __init__(self, original: property) -> None:
        self.fget: Any = original.fget

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else self.fget(instance)
