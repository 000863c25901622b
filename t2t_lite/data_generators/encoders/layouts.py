"""How one side of a corpus of words is written: in characters, in spaced symbols, or with tags.

    characters        Häuser            H ä u s e r
    spaced            h ɔʏ z ɐ          h ɔʏ z ɐ
    tags_last         Haus N;DAT;PL     H a u s ␣N ;DAT ;PL
    tags_first        N;DAT;PL Haus     N; DAT; PL␣ H a u s
    tags_after_word   Haus N DAT PL     H a u s ␣N ␣DAT ␣PL
    tags_before_word  N DAT PL Haus     N␣ DAT␣ PL␣ H a u s
    tags_attached     Haus+N+Dat+Pl     H a u s +N +Dat +Pl

A tag keeps its separator. So the symbols join to the text again, and no tag equals a character.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
import regex

CHARACTERS, SPACED = "characters", "spaced"

_WITH_SEPARATOR_BEFORE = re.compile(r"[\s;,+|<]+[^\s;,+|<]*")
_WITH_SEPARATOR_AFTER = re.compile(r"[^\s;,+|>]*[\s;,+|>]+")
# Each pattern has three groups: the tags before the word, the word, and the tags after it.
_TAGGED = {
    "tags_last": re.compile(r"()(.*\S)(\s+\S+)", re.DOTALL),
    "tags_first": re.compile(r"(\S+\s+)(.+)()", re.DOTALL),
    "tags_after_word": re.compile(r"()(\S+)(\s.+)", re.DOTALL),
    "tags_before_word": re.compile(r"(.+\s)(\S+)()", re.DOTALL),
    "tags_attached": re.compile(r"()([^+<]+)([+<].+)", re.DOTALL),
}
# A name or a number may recur as a tag does, but a new one must be read, and so is no tag.
_CONTENT = regex.compile(r"\W*\d{2,}\W*|\s*\p{Lu}\p{Ll}+\s*")
_PLAIN_WORD = regex.compile(r"\s*[\p{Ll}\p{Lo}\p{M}]+\s*")

_MIN_TAGGED_SHARE = 0.9
_MAX_COPIED_SHARE = 0.5  # Of tags that recur on the other side, as the words of a name would.
_MAX_NEW_SHARE = 0.15  # The Good-Turing estimate of how often a tag or a symbol is a new one.
_MAX_INVENTORY, _MAX_PLAIN_WORDS_AS_TAGS = 400, 30
_MAX_REORDERED_SHARE = 0.01
_MIN_SPACED_SYMBOLS = 2.5
_MAX_SYMBOL_LENGTH = 3.0
# 95 % of the texts on each side of a corpus of words are within these bounds.
_MAX_WORDS, _MAX_SYMBOLS = 4, 48
_MAX_MEDIAN_WORDS = 2
_FINAL_STOP = regex.compile(r"\p{STerm}\p{P}*$")


def split_tags(text: str, layout: str) -> tuple[list[str], str, list[str]]:
    """The tags before the word, the word, and the tags after it."""
    match = _TAGGED[layout].fullmatch(text) if layout in _TAGGED else None
    if not match:
        return [], text, []
    before, word, after = match.groups()
    return _WITH_SEPARATOR_AFTER.findall(before), word, _WITH_SEPARATOR_BEFORE.findall(after)


def detect(texts: Sequence[str], partners: Sequence[str]) -> str:
    """The layout of a sample of one side. `partners` has the other side of each pair."""
    pairs = dict(zip(texts, partners, strict=True))  # Repeats would make any word look like a tag.
    fields = [field for text in pairs for field in text.split()]
    if (
        len(fields) >= _MIN_SPACED_SYMBOLS * len(pairs)
        and len("".join(fields)) <= _MAX_SYMBOL_LENGTH * len(fields)
        and _is_closed_set(fields)
    ):
        return SPACED
    found = {layout: tags for layout in _TAGGED if (tags := _tags_of(pairs, layout))}

    def merit(layout: str) -> tuple[int, int]:
        """The most tags on a line win, and then the fewest distinct ones."""
        return round(len(found[layout]) / len(pairs)), -len(set(map(str.strip, found[layout])))

    return max(found, key=merit, default=CHARACTERS)


def _tags_of(pairs: dict[str, str], layout: str) -> list[str]:
    """All the tags that this layout finds, or none if they do not behave like tags."""
    tags, words, tagged, copied = [], set(), 0, 0
    for text, partner in pairs.items():
        before, word, after = split_tags(text, layout)
        if own := before + after:
            tags += own
            words.update(word.split())
            tagged += 1
            copied += "".join(own).strip() in partner
    if tagged < _MIN_TAGGED_SHARE * len(pairs) or copied > _MAX_COPIED_SHARE * tagged:
        return []
    # In sentences over a few words, the last word recurs as a tag does, but also occurs elsewhere.
    content = sum(tag.strip() in words or bool(_CONTENT.fullmatch(tag)) for tag in tags)
    plain_words = set(filter(_PLAIN_WORD.fullmatch, tags))
    are_tags = (
        content <= _MAX_NEW_SHARE * len(tags) and len(plain_words) <= _MAX_PLAIN_WORDS_AS_TAGS
    )
    return tags if are_tags and _is_closed_set(tags) else []


def has_ordered_tags(texts: Sequence[str], layout: str) -> bool:
    """Whether a tag's place may carry meaning, as `SG` does in `NOM(1,SG);ACC(3,PL)`.

    The sign of that is a tag that repeats, or two that come in either order.
    """
    lines = [before + after for before, _, after in (split_tags(x, layout) for x in texts)]
    orders = collections.Counter(pair for tags in lines for pair in itertools.combinations(tags, 2))
    reordered = max((min(count, orders[b, a]) for (a, b), count in orders.items()), default=0)
    return reordered > _MAX_REORDERED_SHARE * len(texts)


def _is_closed_set(items: Iterable[str]) -> bool:
    """Whether a sample comes from a small inventory, as phones and tags do and words do not."""
    counts = collections.Counter(items)
    seen_once = sum(count == 1 for count in counts.values())
    return len(counts) <= _MAX_INVENTORY and seen_once <= _MAX_NEW_SHARE * counts.total()


def are_words(inputs: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether a sample of pairs has words or short phrases on both sides, and not sentences."""
    for texts, partners in ((inputs, targets), (targets, inputs)):
        if np.percentile(list(map(len, texts)), 95) > 4 * _MAX_SYMBOLS:  # Spare the analysis.
            return False
        if 2 * sum(bool(_FINAL_STOP.search(text)) for text in texts) > len(texts):
            return False  # A sentence without spaces is as short as a word.
        if (layout := detect(texts, partners)) == SPACED:
            lengths, words = [len(text.split()) for text in texts], [1]
        else:
            untagged = [split_tags(text, layout)[1] for text in texts]
            lengths, words = list(map(len, untagged)), [len(text.split()) for text in untagged]
        if np.percentile(lengths, 95) > _MAX_SYMBOLS or np.percentile(words, 95) > _MAX_WORDS:
            return False
        if np.median(words) > _MAX_MEDIAN_WORDS:
            return False
    return True
