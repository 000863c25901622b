"""Splits a line into sentences for decoding, and joins their outputs."""

import re
from collections.abc import Iterable

from t2t_lite.data_generators.records.corpus_facts import split_sentences

_MAY_BE_ORDINAL_OR_INITIAL = re.compile(r"\b(\d\d|\w)\.$")
_ENDS_WITHOUT_SPACE = re.compile("[。！？][」』”）]?$")  # As in Chinese and Japanese.


def split(line: str, mode: str) -> tuple[list[str], bool]:
    """The parts to decode under `split_sentences=mode`, and whether any may be several sentences.

    In `auto` the language is unknown, and so are its abbreviations. English rules propose the
    boundaries, and a doubtful one is not used.
    """
    if mode not in ("auto", "warn"):
        return [line] if mode == "off" else split_sentences(line, mode), False
    sentences = split_sentences(line)
    if mode == "warn" or len(sentences) <= 1:
        return [line], len(sentences) > 1
    starts, end = [], 0
    for previous, sentence in zip([None, *sentences], sentences, strict=False):
        start = line.index(sentence, end)
        end = start + len(sentence)
        if previous is None or _is_clear_boundary(previous, sentence):
            starts.append(start)
    parts = [line[a:b].strip() for a, b in zip(starts, [*starts[1:], end], strict=True)]
    return parts, len(parts) < len(sentences)


def _is_clear_boundary(before: str, after: str) -> bool:
    """Not in `am 3. Mai` or `Er sitzt bzw. steht`, nor before a fragment without letters."""
    letter = next(filter(str.isalpha, after), None)
    if letter is None or _MAY_BE_ORDINAL_OR_INITIAL.search(before):
        return False
    return not letter.islower() or before.islower()


def join(sentences: Iterable[str]) -> str:
    """Joins sentences with spaces, in the scripts that have them."""
    spaced = (x if _ENDS_WITHOUT_SPACE.search(x) else f"{x} " for x in sentences if x)
    return "".join(spaced).removesuffix(" ")
