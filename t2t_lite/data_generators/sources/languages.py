"""Recognises language codes and names, such as `yor`, `pt_BR` or `Yoruba`, in column headers."""

import functools
import re
from collections.abc import Sequence
from typing import Any

# Words that may stand beside the language, as in `text_en` or `English sentences`.
_GENERIC_WORDS = re.compile(
    r"(?<![^\W_])(text|sentence|word|phrase|source|target|translation)s?(?![^\W_])", re.IGNORECASE
)
_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,4}){0,2}", re.IGNORECASE)
_SPEAKERS_OF_MAJOR_LANGUAGE = 50_000_000
_CODE_LENGTH = 3


def parse_language(header: str) -> str | None:
    """Returns the BCP 47 tag of the language that a column header names, if it names one."""
    import langcodes  # Its tables would take a fifth of the decoder's start-up.
    from language_data import names  # type: ignore[import-untyped]

    name = _GENERIC_WORDS.sub("", header).strip(' "_-./:()[]')
    if _CODE.fullmatch(name) and langcodes.tag_is_valid(name):
        return str(langcodes.Language.get(name))
    # `langcodes.find` would also match any sentence that begins with a language's name.
    name = names.normalize_name(name.partition("(")[0])
    if len(name.encode(errors="replace")) > _CODE_LENGTH:
        for trie in map(_language_names, ("en", "und")):
            if name in trie:
                return names.get_trie_value(trie, name)
    return None


def is_language_header(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the cells name different languages. `rows` are the first rows below them.

    Nearly half of all three-letter words are the code of some language, so `run,ran` proves
    nothing by itself. Unless both languages are well known, the cells must stand out from the rows.
    """
    tags = {i: tag for i, cell in enumerate(cells) if (tag := parse_language(cell))}
    if len(set(tags.values())) < 2:
        return False
    *_, second, most = sorted(map(_speakers, tags.values()))
    if not most or (second and most >= _SPEAKERS_OF_MAJOR_LANGUAGE):
        return bool(most)
    values = [[row[i].strip() for i in tags] for row in rows if len(row) > max(tags)]
    if sum(any(" " in value for value in row) for row in values) > len(values) / 2:
        return True
    short_rows = sum(max(map(len, row)) <= _CODE_LENGTH for row in values)
    are_three_letters = all(len(cells[i].strip()) == _CODE_LENGTH for i in tags)
    return not are_three_letters and short_rows <= len(values) / 10


def is_major_language(header: str) -> bool:
    tag = parse_language(header)
    return tag is not None and _speakers(tag) >= _SPEAKERS_OF_MAJOR_LANGUAGE


def _speakers(tag: str) -> int:
    import langcodes

    return langcodes.Language.get(tag.partition("-")[0]).speaking_population()


@functools.cache
def _language_names(language: str) -> Any:
    """The names of languages in `language`, where `und` stands for any."""
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{language}/name_to_language.marisa"))
