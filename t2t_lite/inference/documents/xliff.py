"""Gives each untranslated segment of an XLIFF file a target, in a state that asks for review."""

import logging
import re
from collections.abc import Iterator
from typing import Any
from xml.sax import saxutils

from t2t_lite import extras
from t2t_lite.data_generators.protected_spans import Kind, Span
from t2t_lite.data_generators.sources import xliff, xml_text
from t2t_lite.inference.documents import shortcuts
from t2t_lite.inference.documents.editing import Decode
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_DECLARATION = re.compile(r"(<\?xml\s.*?\?>\s*)?", re.DOTALL)
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(_\d+)?")  # It writes HTML's tags as `<x/>`.
_NOT_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_log = logging.getLogger(__name__)


def decode_text(text: str, path: StrPath, decode: Decode) -> str:
    etree = extras.require("lxml.etree", "documents", "An XLIFF file")
    root, segments = xliff.parse(text, path)
    sources = shortcuts.mark([_marked(segment, etree) for segment in segments])
    wanted = [pair for pair in zip(segments, sources, strict=True) if _is_untranslated(pair[0])]
    for (segment, _), output in zip(wanted, decode([x for _, x in wanted]), strict=True):
        _set_target(segment, etree.fromstring(f"<target>{output}</target>"))
    if wanted and wanted[0][0].is_version_2 and not root.get("trgLang"):
        _log.warning("%s names no target language. Add trgLang to the output's <xliff>.", path)
    before = _DECLARATION.match(text)
    declaration = re.sub(
        r"(?<=encoding=.)(?!(?i:utf-8))[\w.-]+", "UTF-8", before[0] if before else ""
    )
    body = etree.tostring(root.getroottree(), encoding="unicode")
    return declaration + body + text[len(text.rstrip()) :]


def _is_untranslated(segment: xliff.Segment) -> bool:
    """Tools often begin with a copy of the source as the target, and say so by its state."""
    if segment.inherited("translate") == "no" or segment.element.get("approved") == "yes":
        return False
    if segment.target is None or not (len(segment.target) or (segment.target.text or "").strip()):
        return True
    is_copy = "".join(segment.target.itertext()) == "".join(segment.source.itertext())
    return is_copy and segment.state in ("new", "needs-translation", "initial")


def _marked(segment: xliff.Segment, etree: Any) -> MarkedText:
    text, markup = "", []
    for part, kind, name in _parts(segment.source, etree):
        markup += [Span(len(text), len(text) + len(part), kind, name, True)] if kind else []
        text += part
    reflows = segment.inherited(_XML_SPACE) != "preserve"
    return MarkedText(text, segment.source.sourceline, markup, _escape, reflows)


def _parts(element: Any, etree: Any) -> Iterator[tuple[str, Kind | None, str]]:
    """An element's content: its text as it reads, and its inline elements as XML."""
    yield element.text or "", None, ""
    for child in element:
        xml = etree.tostring(child, encoding="unicode", with_tail=False)
        tag = xml_text.tag(child)
        is_closed = tag and (child.get("translate") == "no" or child.get("mtype") == "protected")
        if tag in ("g", "pc", "mrk") and not is_closed and not xml.endswith("/>"):
            yield xml[: xml.index(">") + 1], Kind.OPENING, f"<{tag}>"
            yield from _parts(child, etree)
            yield xml[xml.rindex("<") :], Kind.CLOSING, f"<{tag}>"
        else:
            yield xml, *_kind_of_code(child)
        yield child.tail or "", None, ""


def _kind_of_code(code: Any) -> tuple[Kind, str]:
    tag = xml_text.tag(code)
    if not tag or code.get("ctype") == "lb" or code.get("subType") == "xlf:lb":
        return Kind.BREAK, ""
    name = code.get("rid") or code.get("startRef") or code.get("id", "")
    if tag == "x" and (angular := _ANGULAR_TAG.fullmatch(name)):
        return Kind.OPENING if angular[1] == "START" else Kind.CLOSING, f"#{angular[2]}"
    if tag in xml_text.OPENING_CODES | xml_text.CLOSING_CODES:
        return Kind.OPENING if tag in xml_text.OPENING_CODES else Kind.CLOSING, f"#{name}"
    return Kind.WORD, ""


def _escape(text: str) -> str:
    return saxutils.escape(_NOT_XML.sub("", text), {"\r": "&#13;"})


def _set_target(segment: xliff.Segment, content: Any) -> None:
    source, target = segment.source, segment.target
    if target is None:
        target = source.makeelement(source.tag.removesuffix("source") + "target")
        above = next(source.itersiblings("{*}seg-source"), source)
        indentation = segment.element.text if source.getprevious() is None else None
        above.addnext(target)
        target.tail, above.tail = above.tail or target.tail, indentation
    target.text, target[:] = content.text, list(content)
    if segment.is_version_2:
        segment.element.attrib.update(
            {"state": "translated", "subState": xliff.SUBSTATE_NEEDS_REVIEW}
        )
    else:
        target.attrib.update({"state": xliff.NEEDS_REVIEW, "state-qualifier": "mt-suggestion"})
