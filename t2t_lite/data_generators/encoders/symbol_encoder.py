"""The encoder for corpora of words: one id for each character, phone or feature tag."""

import collections
import dataclasses
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from t2t_lite.data_generators.encoders import layouts
from t2t_lite.data_generators.text_encoder import TextEncoder
from t2t_lite.errors import UserError
from t2t_lite.special_tokens import NUM_RESERVED_TOKENS, RESERVED_TOKENS
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

# A symbol that the vocabulary lacks is escaped as the hexadecimal digits of its UTF-8. An unknown
# tag has digits of its own, so that no model takes it for a part of the word.
ESCAPE_IDS = range(NUM_RESERVED_TOKENS, NUM_RESERVED_TOKENS + 16)
TAG_ESCAPE_IDS = range(ESCAPE_IDS.stop, ESCAPE_IDS.stop + 16)
_FIRST_SYMBOL_ID = TAG_ESCAPE_IDS.stop

_SAMPLE_SIZE = 2000
_MIN_FORM_SHARE = 0.9
_RARE_CASE_SHARE = 0.05
_RECASE: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "title": str.capitalize,
    "upper": str.upper,
}
_HANGUL_SYLLABLES = re.compile("[\uac00-\ud7a3]+")
_HANGUL_LETTERS = re.compile("[\u1100-\u11ff]+")
# Where a Hangul letter is written apart, though Unicode would join it to the one before, a mark
# keeps it so. No text has the mark, because it is not valid in UTF-8.
_APART = "\udcff"
_BEFORE_UNJOINED_LETTER = re.compile(
    "(?<=[\u1100-\u1112])(?=[\u1161-\u1175])|(?<=[\uac00-\ud7a3])(?=[\u11a8-\u11c2])"
)


@dataclasses.dataclass
class _Side:
    """What training had on one side.

    Attributes:
        layout: One of `layouts.LAYOUTS`.
        form: The Unicode form, `NFC` or `NFD`; or empty, if the side mixes them.
        cases: The share of the words in each of the cases `lower`, `title` and `upper`.
        symbols: Its symbols.
    """

    layout: str
    form: str
    cases: dict[str, float]
    symbols: list[str]

    @classmethod
    def measure(cls, texts: Sequence[str], partners: Sequence[str]) -> Self:
        """Describes a side by a sample of it. The symbols are left to be collected."""
        layout = layouts.detect(texts, partners)
        counts = {f: sum(unicodedata.is_normalized(f, x) for x in texts) for f in ("NFC", "NFD")}
        form = max(counts, key=counts.__getitem__)
        words = (layouts.split_tags(text, layout)[1] for text in texts)
        cases = collections.Counter(filter(None, map(_case_of, words)))
        shares = {case: count / cases.total() for case, count in cases.most_common()}
        return cls(layout, form if counts[form] >= _MIN_FORM_SHARE * len(texts) else "", shares, [])

    @property
    def joins_hangul(self) -> bool:
        return self.layout != layouts.SPACED and self.form != "NFD"

    def split_word(self, word: str) -> list[str]:
        """Its symbols. A Hangul syllable becomes its two or three letters."""
        if self.layout == layouts.SPACED:
            return word.split()
        if self.joins_hangul:
            word = _HANGUL_SYLLABLES.sub(lambda x: unicodedata.normalize("NFD", x[0]), word)
        return list(word)


class SymbolEncoder(TextEncoder):
    """One side of a vocabulary of symbols. Both sides give a symbol the same id.

    Targets are encoded without loss, except for the width of the spaces between spaced symbols.
    Inputs are first brought to the case and the Unicode form that training had.

    Args:
        content: The vocabulary, as a JSON file or its bytes.
        side: `inputs` or `targets`.

    Attributes:
        own_ids: The ids of the symbols that this side had in training.
        tag_ids: Those among them that are feature tags.
    """

    def __init__(self, content: StrPath | bytes, side: str = "targets") -> None:
        super().__init__()
        self.filename, self.side = None if isinstance(content, bytes) else content, side
        self._content = content if isinstance(content, bytes) else Path(content).read_bytes()
        try:
            stored = json.loads(self._content)
            self._sides = {name: _Side(**fields) for name, fields in stored["sides"].items()}
            self._symbols = stored["symbols"]
            self._own = self._sides.get(side) or self._sides["targets"]
            self._ids = {symbol: i for i, symbol in enumerate(self._symbols, _FIRST_SYMBOL_ID)}
            self.own_ids = sorted(self._ids[symbol] for symbol in self._own.symbols)
        except (ValueError, LookupError, TypeError, AttributeError):
            name = self.filename or "The content"
            raise UserError(f"{name} is not a vocabulary of symbols. Restore the file.") from None
        self._seen, self._is_spaced = set(self._own.symbols), self._own.layout == layouts.SPACED
        tags = () if self._is_spaced else (symbol for symbol in self._seen if len(symbol) > 1)
        self.tag_ids = sorted(self._ids[tag] for tag in tags)

    @classmethod
    def build_from_samples(cls, read: Callable[[], Iterable[Mapping[str, str]]]) -> Self:
        """Learns each side's layout from a sample of what `read` yields, and then all symbols."""
        sample: list[Mapping[str, str]] = []
        stride = 1
        for number, texts in enumerate(read()):
            sample += [texts] * (number % stride == 0)
            if len(sample) > 2 * _SAMPLE_SIZE:
                sample, stride = sample[::2], 2 * stride
        if not sample:
            raise UserError("There is no text to learn a vocabulary from. Check the corpus.")
        sides = {}
        for name in sample[0]:
            partners = ["".join(x for side, x in each.items() if side != name) for each in sample]
            sides[name] = _Side.measure([each[name] for each in sample], partners)
        empty, found = _serialize([], sides), {name: set[str]() for name in sides}
        encoders = {name: cls(empty, name) for name in sides}
        for texts in read():
            for name, text in texts.items():
                found[name].update(encoders[name].split(encoders[name].in_unicode_form(text)))
        return cls(empty).extended({name: sorted(symbols) for name, symbols in found.items()})

    def extended(self, added: Mapping[str, Sequence[str]]) -> Self:
        """A copy with more symbols, by side. Old ids keep their meaning."""
        sides = {
            name: dataclasses.replace(side, symbols=[*side.symbols, *added.get(name, ())])
            for name, side in self._sides.items()
        }
        symbols = dict.fromkeys(itertools.chain(self._symbols, *added.values()))
        return type(self)(_serialize(list(symbols), sides), self.side)

    def for_side(self, side: str) -> Self:
        return type(self)(self.filename or self._content, side)

    @property
    def vocab_size(self) -> int:
        return _FIRST_SYMBOL_ID + len(self._symbols)

    def describe(self) -> str:
        """Such as `31 characters and 12 tags`."""
        count = len(self.own_ids) - len(self.tag_ids)
        units = f"{count:,} {'symbols between spaces' if self._is_spaced else 'characters'}"
        units += " (Hangul as its letters)" * any(map(_HANGUL_LETTERS.match, self._seen))
        return units + f" and {len(self.tag_ids):,} tags" * bool(self.tag_ids)

    def in_unicode_form(self, text: str) -> str:
        form: Any = self._own.form
        return unicodedata.normalize(form, text) if form and self.side == "inputs" else text

    def split(self, text: str) -> list[str]:
        """The symbols of a text as it is, whether the vocabulary has them or not."""
        before, word, after = layouts.split_tags(text, self._own.layout)
        return [*before, *self._own.split_word(word), *after]

    def unseen(self, text: str) -> list[str]:
        """The symbols of a text that this side never had in training."""
        before, word, after = self._read(text)
        return [x for x in (*before, *self._own.split_word(word), *after) if x not in self._seen]

    def _read(self, text: str) -> tuple[list[str], str, list[str]]:
        """Splits off the tags. An input gets the case and the Unicode form of training."""
        before, word, after = layouts.split_tags(self.in_unicode_form(text), self._own.layout)
        cases, case = self._own.cases, _case_of(word)
        is_rare = self.side == "inputs" and case and cases and cases.get(case, 0) < _RARE_CASE_SHARE
        # A rare case, as of a few acronyms, stays if training had all of the word's letters.
        if is_rare and not (case in cases and self._seen.issuperset(self._own.split_word(word))):
            word = _RECASE[max(cases, key=cases.__getitem__)](word)
        return before, word, after

    def encode(self, s: str) -> list[int]:
        before, word, after = self._read(s)
        ids = self._encode_symbols(before, TAG_ESCAPE_IDS)
        word = _BEFORE_UNJOINED_LETTER.sub(_APART, word) if self._own.joins_hangul else word
        return (
            ids
            + self._encode_symbols(self._own.split_word(word))
            + self._encode_symbols(after, TAG_ESCAPE_IDS)
        )

    def _encode_symbols(self, symbols: Iterable[str], digits: range = ESCAPE_IDS) -> list[int]:
        ids = []
        for symbol in symbols:
            # A tag that only the other side has would pass for a part of the word.
            is_known = symbol in (self._ids if digits is ESCAPE_IDS else self._seen)
            ids += [self._ids[symbol]] if is_known else _escape(self._spell(symbol), digits)
        return ids

    def _spell(self, symbol: str) -> str:
        return f" {symbol}" if self._is_spaced else symbol

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """The text. Reserved ids, and ids outside the vocabulary, give nothing."""
        valid, text = (int(i) for i in ids if ESCAPE_IDS.start <= i < self.vocab_size), ""
        for is_escaped, run in itertools.groupby(valid, lambda i: i < _FIRST_SYMBOL_ID):
            if is_escaped:
                text += _unescape(list(run))
            else:
                text += "".join(self._spell(self._symbols[i - _FIRST_SYMBOL_ID]) for i in run)
        if self._own.joins_hangul:
            text = _HANGUL_LETTERS.sub(lambda x: unicodedata.normalize("NFC", x[0]), text)
        text = text.replace(_APART, "")
        return text.removeprefix(" ") if self._is_spaced else text

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        escapes = (f"<{kind}{digit:X}>" for kind in ("0x", "tag 0x") for digit in range(16))
        names = [*RESERVED_TOKENS, *escapes, *self._symbols]
        return [names[i] if 0 <= i < len(names) else "" for i in ids]

    def __bytes__(self) -> bytes:
        """The content of the vocabulary file."""
        return self._content

    def store_to_file(self, filename: StrPath) -> None:
        atomic.write_bytes(filename, self._content)


def _serialize(symbols: list[str], sides: Mapping[str, _Side]) -> bytes:
    stored = {"symbols": symbols, "sides": {name: vars(side) for name, side in sides.items()}}
    return f"{json.dumps(stored, ensure_ascii=False)}\n".encode()


def _case_of(word: str) -> str:
    """`lower`, `upper`, or `title` for any mixture of the two. Empty without cased letters."""
    if word.islower():
        return "lower"
    if word.isupper() and sum(map(str.isupper, word)) > 1:
        return "upper"
    return "title" * (word != word.lower())


def _escape(text: str, digits: range) -> list[int]:
    return [digits[int(digit, 16)] for digit in text.encode(errors="surrogateescape").hex()]


def _unescape(ids: Sequence[int]) -> str:
    digits = "".join(f"{(i - ESCAPE_IDS.start) % 16:x}" for i in ids)
    content = bytes.fromhex(digits + "e" * (len(digits) % 2))
    return _APART.join(part.decode(errors="replace") for part in content.split(b"\xff"))
