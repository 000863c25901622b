"""Decodes the text of an HTML page or fragment, and the attributes that a reader sees."""

import dataclasses
import html.parser
import itertools
import re
from collections.abc import Iterator

from t2t_lite.data_generators.protected_spans import BLOCK_TAGS, CODE_TAGS, Kind, Span
from t2t_lite.inference.documents import editing
from t2t_lite.inference.documents.editing import Decode
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath

_VOID_TAGS = frozenset("area base br col embed hr img input link meta source track wbr".split())  # noqa: SIM905
_UNREAD_TAGS = frozenset({"pre", "script", "style", "textarea", "svg", "math", *CODE_TAGS})
_BLOCKS = BLOCK_TAGS | {"pre", "script", "style", "textarea", "base", "col", "source", "track"}
_ATTRIBUTE = re.compile(r"""\s([^\s=<>"']+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_READ_ATTRIBUTES = {"alt", "title", "placeholder", "aria-label"}
_CHARSET = re.compile(r"""(?i)(<meta\s[^<>]*charset=["']?)(?!utf-8)[\w.-]+""")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")

Parts = list[tuple[int, MarkedText]]


def decode_text(text: str, path: StrPath, decode: Decode) -> str:
    """Attributes come first, because their tags are copied with the text around them."""
    text = editing.decode_in_place(text, _Parser(text).attributes, decode)
    text = editing.decode_in_place(text, list(paragraphs(text)), decode)
    return _CHARSET.sub(r"\1utf-8", text, count=1)


def paragraphs(text: str) -> Iterator[tuple[int, MarkedText]]:
    """The start and the content of each stretch of text between the tags of blocks."""
    line_of, start, inline = editing.LineCounter(text), 0, list[Span]()
    for span in [*_Parser(text).spans, Span(len(text), len(text), Kind.BREAK)]:
        if span.kind != Kind.BREAK:
            inline.append(span._replace(start=span.start - start, end=span.end - start))
            continue
        if (content := text[start : span.start]).strip():
            yield start, _marked(content, line_of(start), inline)
        start, inline = span.end, []


def _marked(content: str, line: int, markup: list[Span], quote: str = "") -> MarkedText:
    """A bare `&` or `<` is escaped, unless the page itself leaves it so."""
    has_bare_ampersand, has_bracket = _BARE_AMPERSAND.search(content), "< " in content

    def escape(text: str) -> str:
        text = text if has_bare_ampersand else _BARE_AMPERSAND.sub("&amp;", text)
        text = re.sub("<(?! )" if has_bracket else "<", "&lt;", text)
        return text.replace(quote, html.escape(quote)) if quote else text

    return MarkedText(content, line, markup, escape, reflows=True)


@dataclasses.dataclass
class _Unread:
    """An element whose content is not decoded, and how many of its name are open."""

    name: str
    start: int
    depth: int = 1


class _Parser(html.parser.HTMLParser):
    """Finds the places of all markup, and of the attributes to decode."""

    def __init__(self, text: str) -> None:
        super().__init__(convert_charrefs=True)
        self.spans: list[Span] = []
        self.attributes: Parts = []
        self._text, self._unread = text, list[_Unread]()
        self._line_starts = [0, *itertools.accumulate(len(x) + 1 for x in text.split("\n"))]
        self.feed(text)
        if self._unread:  # It is never closed.
            self._add(self._unread[0].start, len(text), Kind.BREAK)
        elif "<" in self.rawdata:  # Nor is a tag or a comment, which the parser is still holding.
            self._add(
                len(text) - len(self.rawdata) + self.rawdata.index("<"), len(text), Kind.BREAK
            )

    def _start(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def _add(self, start: int, end: int, kind: Kind, name: str = "") -> None:
        self.spans.append(Span(start, end, Kind.BREAK if name in _BLOCKS else kind, name, True))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start, raw, values = self._start(), self.get_starttag_text() or "", dict(attrs)
        is_empty = tag in _VOID_TAGS or raw.endswith("/>")
        is_excluded = values.get("translate") == "no" or "notranslate" in (
            values.get("class") or ""
        )
        if self._unread:
            self._unread[0].depth += tag == self._unread[0].name and not is_empty
        elif not is_empty and (is_excluded or tag in _UNREAD_TAGS):
            self._unread.append(_Unread(tag, start))
        else:
            self._add(start, start + len(raw), Kind.WORD if is_empty else Kind.OPENING, tag)
            is_description = tag == "meta" and values.get("name") == "description"
            read = {"content"} if is_description else () if is_excluded else _READ_ATTRIBUTES
            for found in _ATTRIBUTE.finditer(raw):
                if found[1].lower() in read and (group := found.lastindex):
                    value = _marked(found[group], self.getpos()[0], [], quote=found[0][-1])
                    self.attributes.append((start + found.start(group), value))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        end = self._text.index(">", self._start()) + 1
        if not self._unread:
            self._add(self._start(), end, Kind.CLOSING, tag)
        elif tag == self._unread[0].name:
            self._unread[0].depth -= 1
            if not self._unread[0].depth:
                self._add(self._unread.pop().start, end, Kind.WORD, tag)

    def handle_comment(self, data: str) -> None:
        """And any declaration or processing instruction."""
        if not self._unread:
            start = self._start()
            self._add(
                start,
                self._text.index(">", self._text.index(data, start) + len(data)) + 1,
                Kind.BREAK,
            )

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]
