"""A SentencePiece encoder that loses no text."""

import collections
import io
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import sentencepiece

from t2t_lite import limits
from t2t_lite.data_generators.text_encoder import EOS, EOS_ID, PAD, PAD_ID, TextEncoder
from t2t_lite.errors import UserError
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["SentencePieceEncoder"]

_SPACE_MARK = "\u2581"  # SentencePiece's own sign for a space.
_PRIVATE_USE = range(0xE000, 0xF900)
_FIXED_PIECES = 3 + 256  # Padding, EOS, unknown, and one for each byte.
_PASSAGE_CHARACTERS = 1000  # At 4 bytes each, still under the 4,192 that the trainer would skip.
#: The most text to learn from. More would change few pieces, and need gigabytes of memory.
SAMPLED_CHARACTERS = 40_000_000
_PASSAGE_OVERHEAD = 20  # The memory that a string takes beside its text, in characters.


class SentencePieceEncoder(TextEncoder):
    """Byte-pair encoding (BPE). With a vocabulary learnt here, `decode(encode(text)) == text`.

    Args:
        model: A SentencePiece model, as a file or its content, with padding 0 and EOS 1.
    """

    def __init__(self, model: StrPath | bytes) -> None:
        super().__init__()
        self.filename = None if isinstance(model, bytes) else model
        self._model = model if isinstance(model, bytes) else Path(model).read_bytes()
        self._processor = sentencepiece.SentencePieceProcessor()
        name = self.filename or "The content"
        try:
            self._processor.load_from_serialized_proto(self._model)
        except (RuntimeError, ValueError):
            raise UserError(f"{name} is not a SentencePiece model. Restore the file.") from None
        ids = (self._processor.pad_id(), self._processor.eos_id())
        if ids != (PAD_ID, EOS_ID):
            raise UserError(
                f"{name} numbers padding and EOS {ids}. Train it with pad_id=0 and eos_id=1."
            )

    @classmethod
    def build_from_generator(
        cls, generator: Iterable[str], target_size: int, reserved_tokens: Sequence[str] = ()
    ) -> Self:
        """Learns up to `target_size` pieces from a uniform sample of the lines.

        Each of `reserved_tokens` becomes one piece, which is never split.
        """
        passages = _sample(_passages(generator))
        if not any(passage.strip() for passage in passages):
            raise UserError("There is no text to learn a vocabulary from. Check the corpus.")
        room = target_size - _FIXED_PIECES - len(reserved_tokens)
        if room < 16:
            raise UserError(
                f"{target_size} pieces are too few: bytes and reserved ids take "
                f"{target_size - room}. Raise --approx_vocab_size, or use --vocab_type=character."
            )
        if target_size > limits.VOCABULARY_ENTRIES:
            raise UserError(f"Ask for at most {limits.VOCABULARY_ENTRIES:,} pieces.")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(_without_rare_characters(passages, room * 3 // 4)),
            model_writer=model,
            model_type="bpe",
            vocab_size=target_size,
            hard_vocab_limit=False,
            user_defined_symbols=list(reserved_tokens),
            pad_id=PAD_ID,
            pad_piece=PAD,
            eos_id=EOS_ID,
            eos_piece=EOS,
            unk_id=2,
            bos_id=-1,
            # These three make it lossless.
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            byte_fallback=True,
            character_coverage=1.0,
            minloglevel=2,
        )
        return cls(model.getvalue())

    @property
    def vocab_size(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, s: str) -> list[int]:
        if _SPACE_MARK not in s or not self._processor.is_byte(self._byte_ids(" ")[0]):
            return self._processor.encode(s)
        # A literal space mark would come back as a space, so it must be encoded as bytes. Encode a
        # stand-in that has no piece, and exchange its bytes for the mark's.
        unused = (c for c in map(chr, _PRIVATE_USE) if c not in s)
        stand_in = next(c for c in unused if self._processor.is_unknown(self._processor[c]))
        ids = self._processor.encode(s.replace(_SPACE_MARK, stand_in))
        old, new = self._byte_ids(stand_in), self._byte_ids(_SPACE_MARK)
        for start in range(len(ids)):
            if ids[start : start + len(old)] == old:
                ids[start : start + len(old)] = new
        return ids

    def _byte_ids(self, character: str) -> list[int]:
        return [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in character.encode()]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """The text. Reserved ids, and ids outside the vocabulary, give nothing."""
        size = self.vocab_size
        return self._processor.decode([int(i) for i in ids if 0 <= i < size]) or ""

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        size = self.vocab_size
        return [self._processor.id_to_piece(int(i)) if 0 <= i < size else "" for i in ids]

    def __bytes__(self) -> bytes:
        """The content of the vocabulary file."""
        return self._model

    def store_to_file(self, filename: StrPath) -> None:
        atomic.write_bytes(filename, self._model)


def _passages(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        for start in range(0, len(line), _PASSAGE_CHARACTERS):
            yield line[start : start + _PASSAGE_CHARACTERS]


def _sample(passages: Iterator[str]) -> list[str]:
    """A deterministic, uniform sample of at most `SAMPLED_CHARACTERS` characters."""
    draw, share, size = random.Random(0).random, 1.0, 0
    chosen: list[str] = []
    for passage in passages:
        if draw() < share:
            chosen.append(passage)
            size += len(passage) + _PASSAGE_OVERHEAD
        if size > SAMPLED_CHARACTERS:
            chosen, share = [each for each in chosen if draw() < 0.75], 0.75 * share
            size = sum(map(len, chosen)) + len(chosen) * _PASSAGE_OVERHEAD
    return chosen


def _without_rare_characters(passages: list[str], most: int) -> list[str]:
    """Blanks all but the `most` commonest characters, so that the rest use the byte fallback."""
    if len(set().union(*passages)) <= most:
        return passages
    ranked = collections.Counter(itertools.chain.from_iterable(passages)).most_common()
    blanks = {ord(character): " " for character, _ in ranked[most:]}
    return [passage.translate(blanks) for passage in passages]
