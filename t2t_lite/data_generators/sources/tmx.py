"""The pairs of a translation memory in TMX 1.4b."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from t2t_lite import extras
from t2t_lite.data_generators.sources import lines, xml_text
from t2t_lite.data_generators.sources.columns import Selection, Table
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, join_cells, make_pair
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_ANY_SOURCE = "*all*"
_INVALID_MARK = "\ufdd1"  # A noncharacter, which XML allows and no text has.
_MAYBE_INVALID = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(x[\da-fA-F]{1,8}|\d{1,8});")
_CURE = "Name two languages as --inputs_column and --targets_column."


class _Unit(NamedTuple):
    """A `<tu>`, with its own `srclang` or else the header's, and its texts by language."""

    line: int
    srclang: str
    texts: dict[str, str]

    @property
    def source(self) -> str | None:
        """The language among `texts` that `srclang` stands for."""
        base = self.srclang.partition("-")[0]
        found = _matching(self.texts, self.srclang) or _matching(self.texts, base)
        return found[0] if len(found) == 1 else None


def open_memory(path: StrPath, encoding: str, given: Sequence[str]) -> Table:
    """Without `given` languages, the memory must have just two, and its source is the input."""
    sides = [[_normalize(language) for language in side.split(",")] for side in given]
    units = (unit for unit in _read_units(path, encoding) if len(unit.texts) > 1)
    first = next(units, _Unit(0, "", {}))
    if not first.texts:
        drops = (Dropped("missing_column", unit.line) for unit in _read_units(path, encoding))
        return Table.empty("TMX", 0)._replace(pairs=drops)
    if not given:
        with_source = (x for x in itertools.chain([first], units) if x.srclang != _ANY_SOURCE)
        if not (directed := next(with_source, None)):
            raise UserError(
                f'{path} has srclang="*all*", so any of {", ".join(first.texts)} may be the '
                f"source. {_CURE}"
            )
        languages = sorted(directed.texts, key=lambda language: language != directed.source)
        sides = [languages[:1], languages[1:2]]
    used = list(dict.fromkeys(sides[0] + sides[1]))
    names = used + [x for x in first.texts if not any(_matching([x], each) for each in used)]
    selection = Selection(*([names.index(language) for language in side] for side in sides))
    return Table("TMX", names, selection, _pairs(path, encoding, sides, bool(given)))


def _pairs(
    path: StrPath, encoding: str, sides: Sequence[list[str]], are_given: bool
) -> Iterator[Pair | Dropped]:
    seen: dict[str, None] = {}
    for unit in _read_units(path, encoding):
        seen |= dict.fromkeys(unit.texts)
        found = [[_matching(unit.texts, language) for language in side] for side in sides]
        if any(len(x) > 1 for side in found for x in side) or (not are_given and len(seen) > 2):
            raise UserError(f"{path} has the languages {', '.join(seen)}. {_CURE}")
        if not all(map(any, found)):
            yield Dropped("missing_column", unit.line)
            continue
        if not are_given and unit.source == sides[1][0]:
            raise UserError(
                f"{path}, line {unit.line}: this unit's source is {unit.source}, and that of "
                f"earlier units is {sides[0][0]}. {_CURE}"
            )
        inputs, targets = (join_cells(unit.texts[x[0]] for x in side if x) for side in found)
        if _INVALID_MARK in inputs + targets:
            yield Dropped("invalid_character", unit.line)
        else:
            yield make_pair(unit.line, inputs, targets)
    if seen and not all(_matching(seen, language) for side in sides for language in side):
        raise UserError(f"{path} has the languages {', '.join(seen)}. {_CURE}")


def _matching(languages: Collection[str], wanted: str) -> list[str]:
    """`wanted` itself, or else its variants: `en` stands for `en-GB` too."""
    return [wanted] if wanted in languages else [x for x in languages if x.startswith(f"{wanted}-")]


def _normalize(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _read_units(path: StrPath, encoding: str) -> Iterator[_Unit]:
    etree = extras.require("lxml.etree", "tables", "A translation memory")
    encoding = xml_text.encoding_of(path, encoding)
    parser = etree.XMLPullParser(
        tag=["{*}header", "{*}tu"], remove_comments=True, remove_pis=True, **xml_text.PARSER_OPTIONS
    )
    srclang = ""
    try:
        for text in _mark_invalid_characters(lines.read_text(path, encoding)):
            parser.feed(text.encode())
            for _, element in parser.read_events():
                if xml_text.tag(element) == "header":
                    srclang = element.get("srclang", "")
                    continue
                texts = {
                    _normalize(
                        variant.get(_XML_LANG) or variant.get("lang", "")
                    ): xml_text.without_codes(segment)
                    for variant in element.iterfind("{*}tuv")
                    for segment in variant.iterfind("{*}seg")
                }
                yield _Unit(element.sourceline, _normalize(element.get("srclang", srclang)), texts)
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{path} is broken XML ({error.msg:.150}). Fix it, or export the memory again."
        ) from None


def _mark_invalid_characters(chunks: Iterable[str]) -> Iterator[str]:
    """Replaces the characters that XML 1.0 forbids, which translation tools write all the same.

    The parser's `recover` mode is no substitute: after one error it loses every later `&amp;`.
    """

    def mark(match: re.Match[str]) -> str:
        code = int(match[1].lstrip("x"), 16 if "x" in match[1] else 10) if match[1] else 0
        is_valid = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
        return match[0] if is_valid or 0x10000 <= code < 0x110000 else _INVALID_MARK

    rest = ""
    for chunk in chunks:
        text = rest + chunk
        unfinished = re.search(r"&#?\w*\Z", text[-12:])
        rest = unfinished[0] if unfinished else ""
        yield _MAYBE_INVALID.sub(mark, text.removesuffix(rest))
    yield rest
