"""Splits a line into sentences for decoding, and joins their outputs."""

import itertools
from collections.abc import Iterable

import regex

from t2t_lite.data_generators.records.corpus_facts import split_sentences

SEVERAL_SENTENCES = (
    "it may hold several sentences, and a model trained on single ones can drop all but the first. "
    "Split the line, or set split_sentences to its language, such as en, or to off."
)

# Matched where a proposed sentence begins.
_DOUBTFUL = regex.compile(
    r"""
      (?<=\b(\d{1,3}|\w)\.\s*)  # After an ordinal or an initial.
    | (?<=\.\s*)\d              # Before a number, as in `ca. 50`.
    | (?<=[.?!])                # With no space, as in `System.Console`.
    | [,;:\p{Pe}]               # Before what cannot begin a sentence.
    """,
    regex.VERBOSE,
)
# Boundaries that the splitter misses: within quotes, in lower-case text, and Khmer's full stop.
_MISSED = regex.compile(r"\b\p{Ll}{4,}\.\s+\p{Lu}|[?!]\s+\p{L}|[。！？។]\s*\p{L}")
# As in Chinese and Japanese, unless the text is segmented into words.
_ENDS_WITHOUT_SPACE = regex.compile(r"\S[。｡．！？」』）][”’]*$")


def split(line: str, mode: str) -> tuple[list[str], bool]:
    """The parts to decode under `split_sentences=mode`, and whether any may be several sentences.

    In `auto` the language is unknown, and so are its abbreviations. English rules propose the
    boundaries, and a doubtful one is not used.
    """
    if mode not in ("auto", "warn"):
        return [line] if mode == "off" else split_sentences(line, mode), False
    sentences, starts, end = split_sentences(line), [0], 0
    for before, after in itertools.pairwise(sentences if mode == "auto" else ()):
        end = line.index(before, end) + len(before)
        start = line.index(after, end)
        if not _DOUBTFUL.match(line, start) and _begins_sentence(before, after):
            starts.append(start)
    parts = [line[a:b].strip() for a, b in itertools.pairwise([*starts, len(line)])]
    return parts, len(parts) < len(sentences) or any(map(_MISSED.search, parts))


def _begins_sentence(before: str, after: str) -> bool:
    """Not the lower-case word in `Er sitzt bzw. steht`, nor a fragment without letters."""
    letter = next(filter(str.isalpha, after), None)
    return letter is not None and (not letter.islower() or before.islower())


def join(sentences: Iterable[str]) -> str:
    """Joins sentences with spaces, in the scripts that have them."""
    stripped = filter(None, map(str.strip, sentences))
    return "".join(x + " " * needs_space(x) for x in stripped).rstrip()


def needs_space(sentence: str) -> bool:
    """Whether a space stands between a sentence and the next."""
    return not _ENDS_WITHOUT_SPACE.search(sentence)
