"""A glossary: the terms of an input, and whether an output uses their translations."""

import collections
import hashlib
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.errors import UserError
from t2t_lite.inference.protection.alignment import units
from t2t_lite.store.atomic import StrPath

_MAX_LINES_LISTED = 10

_log = logging.getLogger(__name__)


class Term(NamedTuple):
    """A term's range in an input, and its translations, of which any will do."""

    start: int
    end: int
    targets: tuple[str, ...]

    def is_in(self, output: str) -> bool:
        """It must begin a word, and may have an ending. It may gain capitals, but lose none."""
        output = unicodedata.normalize("NFC", output)
        forms = tuple(form for x in self.targets for form in (x, capitalize(x), x.upper()))
        return any(output.startswith(forms, start) for start, _ in units(output))


class Glossary:
    """Pairs of terms. A term matches whole words; in any case, unless it has capitals itself."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._entries = collections.defaultdict(list)
        for source, target in pairs:
            words, tidy = _words(source), " ".join(unicodedata.normalize("NFC", target).split())
            self._entries[tuple(map(str.casefold, words))].append((words, tidy))
        self._longest = max(map(len, self._entries), default=0)
        self._digest = hashlib.sha256(ascii(dict(self._entries)).encode()).hexdigest()

    @classmethod
    def open(cls, terms: "StrPath | Mapping[str, str] | Glossary") -> "Glossary":
        """From a mapping, or from any table of two columns that datagen reads."""
        if isinstance(terms, Glossary):
            return terms
        if isinstance(terms, str | os.PathLike):
            return cls(_read(terms))
        pairs = list(terms.items()) if isinstance(terms, Mapping) else [("", "")]
        if not all(isinstance(side, str) and side.strip() for pair in pairs for side in pair):
            raise UserError(
                "Give a glossary as a file, or as a mapping of texts that are not blank."
            )
        return cls(pairs)

    def find(self, text: str) -> Iterator[Term]:
        """The terms of a text: the leftmost first, and then the longest."""
        ranges, words, i = units(text), _words(text), 0
        while i < len(words):
            for count in range(min(self._longest, len(words) - i), 0, -1):
                if targets := self._targets(words[i : i + count]):
                    yield Term(ranges[i][0], ranges[i + count - 1][1], targets)
                    i += count - 1
                    break
            i += 1

    def _targets(self, words: list[str]) -> tuple[str, ...]:
        entries = self._entries.get(tuple(map(str.casefold, words)), ())
        matching = (
            target
            for term, target in entries
            if term == words or "".join(term).islower() or "".join(words).isupper()
        )
        return tuple(dict.fromkeys(matching))

    # Settings are compared for batching, and printed into the fingerprint of a resumable run.
    def __repr__(self) -> str:
        return f"Glossary({self._digest})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Glossary) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


def capitalize(term: str) -> str:
    return term[0].upper() + term[1:]


def _read(path: StrPath) -> list[tuple[str, str]]:
    rows = list(TableFile(path))
    pairs = [(row.inputs, row.targets) for row in rows if not isinstance(row, Dropped)]
    if not pairs:
        raise UserError(f"{path} has no terms. Give a table with a term and its translation a row.")
    if dropped := [f"{x.line} ({x.reason})" for x in rows if isinstance(x, Dropped)]:
        listed = ", ".join(dropped[:_MAX_LINES_LISTED]) + " and more" * bool(
            dropped[_MAX_LINES_LISTED:]
        )
        _log.warning("%s: no term was taken from line %s.", path, listed)
    return pairs


def _words(text: str) -> list[str]:
    words = (unicodedata.normalize("NFC", text[start:end]) for start, end in units(text))
    return [word.replace("’", "'") for word in words]
