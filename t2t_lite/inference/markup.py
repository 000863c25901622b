"""TEMPORARY. HTML and SVG, built as a tree, so that text can never become a tag."""

import importlib.resources
import re
from collections.abc import Iterable, Sequence
from typing import Literal
from xml.etree.ElementTree import Element, tostring

__all__: list[str] = []

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    """`text_anchor="end"` gives the attribute `text-anchor`, and `class_` gives `class`."""
    named = {n.rstrip("_").replace("_", "-"): _plain(x) for n, x in attributes.items()}
    made = Element(tag, named)
    for part in content:
        if isinstance(part, Element):
            made.append(part)
        elif len(made):
            made[-1].tail = (made[-1].tail or "") + _plain(part)
        else:
            made.text = (made.text or "") + _plain(part)
    return made


def as_text(root: Element, method: Literal["xml", "html"]) -> str:
    return tostring(root, encoding="unicode", method=method)


def table(head: Sequence[Element | str], rows: Iterable[Sequence[Element | str]]) -> Element:
    """The first cell of a row names it."""
    top = [element("tr", *(element("th", cell, scope="col") for cell in head))] if head else []
    lines = (
        element("tr", element("th", first, scope="row"), *(element("td", x) for x in others))
        for first, *others in rows
    )
    return element("div", element("table", *top, *lines), class_="scrolls")


def style() -> str:
    """The look that all our pages share."""
    return (importlib.resources.files("t2t_lite.templates") / "style.css").read_text("utf-8")


def page(title: str, *body: Element) -> str:
    """A whole document, which the browser lets run no script and fetch nothing."""
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element(
            "meta",
            http_equiv="Content-Security-Policy",
            content="default-src 'none'; style-src 'unsafe-inline'",
        ),
        element("title", title),
        element("style", style()),
    )
    document = element("html", head, element("body", element("main", *body)), lang="en")
    return f"<!doctype html>\n{as_text(document, 'html')}\n"


def _plain(value: object) -> str:
    return _NOT_IN_XML.sub("\ufffd", str(value))
