"""What TMX and XLIFF share: their encoding, their parser's options, and their inline codes."""

import re
from typing import Any

import regex

from t2t_lite.data_generators.sources import lines
from t2t_lite.store.atomic import StrPath

#: For text that has been decoded already. No other file is ever read.
PARSER_OPTIONS = {"encoding": "utf-8", "resolve_entities": "internal", "no_network": True}
# Inline codes hold the original document's markup. A pair of them may format part of a word, and
# one that stands alone may be a line break.
OPENING_CODES, CLOSING_CODES = {"bpt", "bx", "sc", "sm"}, {"ept", "ex", "ec", "em"}
STANDALONE_CODES = {"ph", "it", "ut", "x", "cp"}

_CODE_MARK = "\ufdd0"  # A noncharacter, which XML allows and no text has.
_CODE_BETWEEN_WORDS = regex.compile(
    rf"(?<=[^\s\p{{Ps}}\p{{Pi}}{_CODE_MARK}]){_CODE_MARK}+(?=[\w\p{{Ps}}\p{{Pi}}])"
)
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["'](?!(?i:utf-?16)["'])([\w.-]+)""")


def encoding_of(path: StrPath, encoding: str) -> str:
    """The declared encoding, unless the user has named another than UTF-8."""
    declared = _DECLARED_ENCODING.match(lines.first_bytes(path).replace(b"\0", b""))
    return declared[1].decode() if declared and encoding == "utf-8" else encoding


def tag(element: Any) -> str:
    """An element's name without its namespace. A comment's is empty."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def without_codes(segment: Any) -> str:
    """A segment's text without its inline codes. A standalone code keeps two words apart."""
    if not len(segment):
        return segment.text or ""
    return _CODE_BETWEEN_WORDS.sub(" ", _marked_text(segment)).replace(_CODE_MARK, "")


def _marked_text(element: Any) -> str:
    if tag(element) in {"", *OPENING_CODES, *CLOSING_CODES, *STANDALONE_CODES}:
        return _CODE_MARK if tag(element) in STANDALONE_CODES else ""
    return (element.text or "") + "".join(_marked_text(x) + (x.tail or "") for x in element)
