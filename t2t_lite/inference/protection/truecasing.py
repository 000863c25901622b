"""Rewrites text in ALL CAPS or Title Case in the case that a model has mostly seen.

The vocabulary is the truecaser: the usual form of a word has the fewest tokens, and the commonest,
which have the lowest ids.
"""

import functools
from collections.abc import Callable, Sequence

import regex

from t2t_lite.errors import UserError

_WORD = regex.compile(r"(?<![\w'’])\p{Lu}[\p{L}\p{M}'’]*+(?!\w)")
_LOWER_CASE_WORD = regex.compile(r"(?<![\w'’-])\p{Ll}\w{3}")  # Titles leave shorter ones in it.
_MIN_TITLE_WORDS = 3
_MAX_TOKEN_RATIO_OF_A_TITLE = 0.8  # Names have as many tokens in either case.
_CACHED_WORDS = 1 << 14


class Truecaser:
    def __init__(self, encode: Callable[[str], Sequence[int]]) -> None:
        self._encode, self._usual_form = encode, functools.lru_cache(_CACHED_WORDS)(self._choose)

    def __call__(self, text: str) -> str:
        """The text with each character in its place. It changes only if that saves tokens."""
        is_capitals = text.isupper()
        if not is_capitals and (
            _LOWER_CASE_WORD.search(text) or len(_WORD.findall(text)) < _MIN_TITLE_WORDS
        ):
            return text
        first = next(i for i, character in enumerate(text) if character.lower() != character)
        try:
            usual = _WORD.sub(lambda x: self._usual_form(x[0], x.start() == first), text)
            ratio = len(self._encode(usual)) / len(self._encode(text))
        except UserError:  # A vocabulary of words may lack one of the forms.
            return text
        return usual if ratio < (1 if is_capitals else _MAX_TOKEN_RATIO_OF_A_TITLE) else text

    def _choose(self, word: str, is_first: bool) -> str:
        forms = [word, word.capitalize(), *[word.lower()] * (not is_first)]
        tokens = {form: self._encode(form) for form in forms if len(form) == len(word)}
        return min(tokens, key=lambda form: (len(tokens[form]), max(tokens[form])))
