"""The pairs of a translation memory in TMX."""

from collections.abc import Iterator
from typing import Any

from t2t_lite import extras
from t2t_lite.data_generators.sources import lines
from t2t_lite.data_generators.sources.columns import Columns
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, pair
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # They hold the original document's markup.


def pairs(path: StrPath, columns: Columns) -> Iterator[Pair | Dropped]:
    """Without two given languages it must have just two, and its source is the input."""
    languages = [_plain(language) for language in columns.given]
    seen: dict[str, None] = {}
    for line, source, texts in _units(path):
        seen |= dict.fromkeys(texts)
        if not languages and len(texts) > 1:
            languages = sorted(texts, key=lambda found: not _is(found, source))
            columns.explain(f"reading inputs from {languages[0]} and targets from {languages[1]}")
            columns.names = languages[:2]
        sides = [_variants(texts, language) for language in languages]
        if any(len(side) > 1 for side in sides) or (not columns.given and len(seen) > 2):
            raise _unclear(path, seen)
        if sides and all(sides):
            yield pair(line, sides[0][0], sides[1][0])
        else:
            yield Dropped("missing_column", line)
    if seen and not all(_variants(seen, language) for language in languages):
        raise _unclear(path, seen)


def _variants(texts: dict[str, Any], wanted: str) -> list[str]:
    if wanted in texts:
        return [texts[wanted]]
    return [text for language, text in texts.items() if _is(language, wanted)]


def _is(language: str, wanted: str) -> bool:
    """`en` stands for `en-GB` too."""
    return f"{language}-".startswith(f"{wanted}-")


def _plain(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _unclear(path: StrPath, languages: dict) -> UserError:
    return UserError(
        f"{path} has the languages {', '.join(languages)}. Name two of them as --inputs_column "
        "and --targets_column."
    )


def _units(path: StrPath) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The line of each, the memory's source language, and the texts by language."""
    etree = extras.imported("lxml.etree", "tables", "A translation memory")
    parser = etree.XMLPullParser(
        tag=["{*}header", "{*}tu"],
        resolve_entities="internal",  # No other file is ever read.
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    source = ""
    try:
        for chunk in lines.read_chunks(path):
            parser.feed(chunk)
            for _, element in parser.read_events():
                if _name(element) == "header":
                    source = _plain(element.get("srclang", ""))
                    continue
                texts = {
                    _plain(variant.get(_LANGUAGE) or variant.get("lang", "")): _text(segment)
                    for variant in element.iterfind("{*}tuv")
                    for segment in variant.iterfind("{*}seg")
                }
                yield element.sourceline, source, texts
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{path} is broken XML ({error.msg:.150}). Mend it, or export the memory again."
        ) from None


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _text(element: Any) -> str:
    inner = (("" if _name(x) in _CODES else _text(x)) + (x.tail or "") for x in element)
    return (element.text or "") + "".join(inner)
