"""Tokenization for scoring, in scripts with and without spaces between words."""

from collections.abc import Callable, Sequence

import regex

#: The tokenizers of sacreBLEU that need no download and no other library.
TOKENIZERS = ("13a", "intl", "zh", "char", "none")

# A letter of a script without spaces. Line-break class SA has Thai, Lao, Khmer, Burmese and Tai.
_UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Line_Break=SA}\p{Tibetan}"
    r"\p{Javanese}\p{Balinese}]&&[\p{L}\p{Nl}]]"
)
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
_BEFORE_SPACE = regex.compile(rf"{_CHARACTER.pattern}(?= {_UNSPACED})", regex.V1)
_TOKEN = regex.compile(rf"{_CHARACTER.pattern}|[\S--{_UNSPACED}]+", regex.V1)
_WORD = regex.compile(rf"{_CHARACTER.pattern}|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+", regex.V1)
_HAN = regex.compile(r"\p{Han}")

# Japanese has far more than a tenth of kana, and Chinese only quotes a few.
_HAN_SHARE_OF_CHINESE = 0.9
# Segmented text has a space every 2 to 4 characters. Thai and Burmese have one after each phrase.
_CHARACTERS_PER_SEGMENTED_WORD = 5


def choose_tokenizer(references: Sequence[str]) -> str:
    """Chooses sacreBLEU's tokenizer by the script of the references.

    If characters of scripts without spaces outnumber the other words, it is `zh` for Chinese and
    `char` for the rest, such as Japanese and Thai. Otherwise it is sacreBLEU's default, `13a`.
    """
    text = "\n".join(references)
    characters = len(_CHARACTER.findall(text))
    if not characters or 2 * characters <= len(_WORD.findall(text)):
        return "13a"
    return "zh" if len(_HAN.findall(text)) >= _HAN_SHARE_OF_CHINESE * characters else "char"


def wer_tokenizer(references: Sequence[str]) -> Callable[[str], list[str]]:
    """Returns the function that splits a line into words for the word error rate.

    It splits at whitespace. Each character of a script without spaces is also a word, unless the
    references have already been segmented into words.
    """
    return str.split if has_word_spaces(references) else _TOKEN.findall


def has_word_spaces(references: Sequence[str]) -> bool:
    """Whether all scripts in the text have spaces between words, by nature or by segmentation."""
    text = "\n".join(references)
    spaces, characters = len(_BEFORE_SPACE.findall(text)), len(_CHARACTER.findall(text))
    return _CHARACTERS_PER_SEGMENTED_WORD * spaces >= characters


def rouge_tokenize(text: str) -> list[str]:
    """Splits into lowercased runs of letters and digits, or characters of an unspaced script."""
    return _WORD.findall(text.lower())
