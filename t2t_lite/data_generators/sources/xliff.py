"""The segments of an XLIFF file, of version 1.2 or 2.0."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from t2t_lite import extras
from t2t_lite.data_generators.sources import lines, xml_text
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, make_pair
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

#: The state of a machine's translation. Version 2.0 has only a state for a person's.
NEEDS_REVIEW, SUBSTATE_NEEDS_REVIEW = "needs-review-translation", "t2t:needs-review"


class Segment(NamedTuple):
    """A `<trans-unit>` or a `<segment>`, with its `<source>` and any `<target>`."""

    element: Any
    source: Any
    target: Any

    @property
    def is_version_2(self) -> bool:
        return xml_text.tag(self.element) == "segment"

    @property
    def state(self) -> str:
        holder = self.element if self.is_version_2 or self.target is None else self.target
        is_ours = holder.get("subState") == SUBSTATE_NEEDS_REVIEW
        return NEEDS_REVIEW if is_ours else holder.get("state", "")

    def inherited(self, attribute: str) -> str | None:
        """The attribute of the source, or of the nearest element around it that has it."""
        values = (x.get(attribute) for x in (self.source, *self.source.iterancestors()))
        return next(filter(None, values), None)


def parse(text: str, path: StrPath) -> tuple[Any, list[Segment]]:
    """The root element, and the segments in order."""
    etree = extras.require("lxml.etree", "documents", "An XLIFF file")
    parser = etree.XMLParser(strip_cdata=False, **xml_text.PARSER_OPTIONS)
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{path}, line {error.lineno}: broken XML ({error.msg:.150}). Fix it, or export it "
            "again."
        ) from None
    if xml_text.tag(root) != "xliff":
        raise UserError(f"{path} is XML, but not XLIFF. Export it as XLIFF 1.2 or 2.0.")
    elements = root.iter("{*}trans-unit", "{*}segment")
    segments = [Segment(x, x.find("{*}source"), x.find("{*}target")) for x in elements]
    for segment in segments:
        if segment.source is None:
            line = segment.element.sourceline
            raise UserError(f"{path}, line {line}: broken XLIFF (no <source>). Add it.")
    return root, segments


def read_pairs(path: StrPath, encoding: str) -> Iterator[Pair | Dropped]:
    text = "\n".join(lines.read_lines(path, xml_text.encoding_of(path, encoding)))
    for segment in parse(text, path)[1]:
        line, sides = segment.element.sourceline, (segment.source, segment.target)
        pair = make_pair(line, *("" if x is None else xml_text.without_codes(x) for x in sides))
        is_doubtful = segment.state in ("new", "initial") or segment.state.startswith("needs-")
        yield Dropped("needs_review", line) if is_doubtful and isinstance(pair, Pair) else pair
