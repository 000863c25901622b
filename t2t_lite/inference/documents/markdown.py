"""Decodes the text of a Markdown file: CommonMark, with GitHub's tables and strikethrough.

markdown-it knows the lines of each block, but not where its inline tokens lie. So each is looked
for in the file, in order.
"""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from t2t_lite import extras
from t2t_lite.data_generators import protected_spans
from t2t_lite.data_generators.protected_spans import CODE_TAGS, Kind, Span
from t2t_lite.inference.documents import editing, html
from t2t_lite.inference.documents.editing import Decode
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath

_FRONT_MATTER = re.compile(r"(?:(---|\+\+\+)\n\S.*?\n\1(?=\n|\Z))?", re.DOTALL)
_LINK_END = r"""\](?:\((?:[^()\\"]|\\.|"[^"]*"|"|\([^()]*\))*?\)|\[[^\[\]]*\])?"""
# What markdown-it takes for text: a task's box, an alert's kind, footnotes and a heading's id.
_EXTENSIONS = re.compile(
    r"(?P<lead>^\[(?:[ xX]\]|![A-Z]+\]|\^[^\]\s]+\]:)|\{#[\w-]+\}$)|\[\^\S+?\]"
)
_SYNTAX = "\\*_`[]<|~"

_log = logging.getLogger(__name__)


def decode_text(text: str, path: StrPath, decode: Decode) -> str:
    library = extras.require("markdown_it", "documents", "A Markdown file")
    parser = library.MarkdownIt().enable(["table", "strikethrough"]).disable("text_join")
    front = len(match[0]) if (match := _FRONT_MATTER.match(text)) else 0
    tokens = parser.parse("\n" * text.count("\n", 0, front) + text[front:])
    line_starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
    parts, done = html.Parts(), 0
    for token in tokens:
        if token.type not in ("inline", "html_block") or not token.content:
            continue
        line = token.map[0] + 1
        start, end = max(done, line_starts[token.map[0]]), line_starts[token.map[1]]
        try:
            found = list((_inline if token.children else _html)(text, token, start, end))
        except LookupError:
            _log.warning("%s, line %d: this block is left as it is.", path, line)
            continue
        parts += [(at, dataclasses.replace(x, line=x.line + line - 1)) for at, x in found]
        done = parts[-1][0] + len(parts[-1][1].text) if parts else 0
    return editing.decode_in_place(text, parts, decode)


def _html(text: str, token: Any, start: int, end: int) -> Iterator[tuple[int, MarkedText]]:
    start = _search(re.escape(token.content.strip()), text, start, end).start()
    return ((start + at, part) for at, part in html.paragraphs(token.content.strip()))


def _inline(text: str, token: Any, start: int, end: int) -> Iterator[tuple[int, MarkedText]]:
    start = _search(_literal(token.content.partition("\n")[0]), text, start, end).start()
    block, spans, done = text[start:end], list[Span](), 0
    for pattern, kind, name in _patterns(token.children):
        found = _search(pattern, block, done, len(block))
        if spans and spans[-1].end == done:  # It takes in the `>` or the indentation of a line.
            spans[-1] = spans[-1]._replace(end=found.start())
        done = found.end()
        spans += [Span(*found.span(), kind, name, is_markup=True)] if kind else []
    content = block[:done]
    extensions = (
        Span(*x.span(), Kind.BREAK if x["lead"] else Kind.WORD, is_markup=True)
        for x in _EXTENSIONS.finditer(content)
    )
    spans = protected_spans.merge(list(_keep_whole(content, spans)), extensions)
    plain = "".join(content[a:b] for a, b in protected_spans.gaps(spans, 0, done))
    escapes = str.maketrans({x: f"\\{x}" for x in _SYNTAX if x not in plain})
    yield start, MarkedText(content, 1, spans, lambda x: x.translate(escapes), reflows=True)


def _patterns(tokens: Sequence[Any]) -> Iterator[tuple[str, Kind | None, str]]:
    """For each inline token, its syntax in the file, and its kind of span and name."""
    for token in tokens:
        kind = Kind.OPENING if token.nesting > 0 else Kind.CLOSING
        match token.type:
            case "text" if token.content:
                yield _literal(token.content), None, ""
            case "text_special":
                is_space = token.content.isspace()
                yield re.escape(token.markup), Kind.WRAP if is_space else Kind.ESCAPE, token.content
            case "softbreak":
                yield r"[ \t]*\n", Kind.WRAP, ""
            case "hardbreak":
                yield r"(?:\\| +)\n", Kind.BREAK, ""
            case "code_inline":
                yield rf"{token.markup}(?s:.+?)(?<!`){token.markup}(?!`)", Kind.WORD, ""
            case "html_inline":
                yield _literal(token.content), *_kind_of_tag(token.content)
            case "link_open" | "link_close" if token.markup == "autolink":
                yield "<" if token.nesting > 0 else ">", kind, "<>"
            case "link_open" | "link_close":
                yield r"\[" if token.nesting > 0 else _LINK_END, kind, "[]"
            case "image":
                yield r"!\[", Kind.OPENING, "[]"
                yield from _patterns(token.children or ())
                yield _LINK_END, Kind.CLOSING, "[]"
            case _ if token.nesting:
                yield re.escape(token.markup), kind, token.markup


def _kind_of_tag(tag: str) -> tuple[Kind, str]:
    if not (found := re.match(r"<(/?)(\w[\w-]*)", tag.lower())):
        return Kind.BREAK, ""
    if tag.endswith("/>") or found[2] == "img":
        return Kind.BREAK if found[2] in protected_spans.BLOCK_TAGS else Kind.WORD, ""
    return Kind.CLOSING if found[1] else Kind.OPENING, found[2]


def _keep_whole(content: str, spans: Sequence[Span]) -> list[Span]:
    """Makes one word of code, of an autolink, and of a link whose text is also its label."""
    kept: list[Span] = []
    for span in spans:
        is_label = span.name == "[]" and content[span.start : span.end] in ("]", "][]")
        is_whole = span.kind == Kind.CLOSING and (is_label or span.name in {"<>", *CODE_TAGS})
        openings = (
            i for i in reversed(range(len(kept))) if kept[i][2:4] == (Kind.OPENING, span.name)
        )
        if is_whole and (first := next(openings, None)) is not None:
            kept[first:] = [Span(kept[first].start, span.end, Kind.WORD, is_markup=True)]
        else:
            kept.append(span)
    return kept


def _literal(text: str) -> str:
    """A table's cell loses the backslash of `\\|`, and a line its indentation."""
    lines = (re.escape(line.lstrip() if i else line) for i, line in enumerate(text.split("\n")))
    return r"\n[ \t>]*?".join(lines).replace(r"\|", r"\\?\|")


def _search(pattern: str, text: str, start: int, end: int) -> re.Match[str]:
    if found := re.compile(pattern).search(text, start, end):
        return found
    raise LookupError(pattern)
