"""T2T's invertible tokenizer.

Text is split into runs of letters and digits and runs of everything else. A lone space between two
words is left out, because `decode` can put it back:

    "Hi there, x_1"  <->  ["Hi", "there", ", ", "x", "_", "1"]
"""

import re
from collections.abc import Iterable

__all__ = ["decode", "encode"]

# `[^\W_]` and `str.isalnum` both mean the Unicode categories L and N.
_RUN = re.compile(r"([^\W_]+|[\W_]+)(?:(?<=[^\W_]) (?=[^\W_]))?")
_SPACE_BEFORE_A_WORD = re.compile(r" (?=[^\W_])")


def encode(text: str) -> list[str]:
    """Splits text into tokens."""
    return _RUN.findall(text)


def split_at_spaces(text: str) -> list[str]:
    """Splits text, faster than `encode`, into chunks that can each be tokenized separately."""
    parts = text.split(" ")
    if "" not in parts and "".join(parts[:-1]).isalnum() and parts[-1][0].isalnum():
        return parts
    *parts, last = _SPACE_BEFORE_A_WORD.split(text)
    return [part if part[-1:].isalnum() else f"{part} " for part in parts] + [last]


def decode(tokens: Iterable[str]) -> str:
    """Joins tokens into the text they came from."""
    parts = []
    after_word = False
    for token in tokens:
        is_word = token[:1].isalnum()
        parts.append(f" {token}" if is_word and after_word else token)
        after_word = is_word
    return "".join(parts)
