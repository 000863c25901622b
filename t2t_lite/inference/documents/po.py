"""Fills in the empty translations of a gettext catalogue, and marks them as fuzzy."""

import copy
import re
from collections.abc import Iterator

from t2t_lite.data_generators.sources import po
from t2t_lite.inference.documents import editing, shortcuts
from t2t_lite.inference.documents.editing import Decode, Edit
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath


def decode_text(text: str, path: StrPath, decode: Decode) -> str:
    messages = list(po.parse(text, path))
    sources = shortcuts.mark([source for message in messages for source in _sources(message)])
    targets = [target for message in messages for target in message.targets]
    outputs = iter(decode([x for x, target in zip(sources, targets, strict=True) if not target]))
    edits = [Edit(*found.span(1), "UTF-8") for found in [po.CHARSET.search(text)] if found]
    edits = [edit for edit in edits if text[edit.start : edit.end].upper() != edit.text]
    for message in messages:
        if not all(message.targets):
            edits += _fill(text, message, [x or next(outputs) for x in message.targets])
    return editing.apply(text, sorted(edits))


def _sources(message: po.Message) -> list[MarkedText]:
    """`One file` is a format string if `%d files` is."""
    reserved = "".join(x for x in "%{" if x in message.entry.msgid_plural)
    return [MarkedText(source, message.line, reserved=reserved) for source in message.sources]


def _fill(text: str, message: po.Message, targets: list[str]) -> Iterator[Edit]:
    entry = copy.copy(message.entry)
    if entry.msgid_plural:
        entry.msgstr_plural = dict(enumerate(targets))
    else:
        [entry.msgstr] = targets
    strings = re.split("^(?=msgstr)", str(entry), maxsplit=1, flags=re.MULTILINE)[-1]
    yield Edit(*message.match.span("strings"), strings.rstrip("\n"))
    if not entry.fuzzy:
        yield _fuzzy_mark(text, message.match.start())


def _fuzzy_mark(text: str, start: int) -> Edit:
    """The flags stand above a message's keys and any earlier keys, which begin with `#|`."""
    while text.startswith("#|", above := text.rfind("\n", 0, max(start - 1, 0)) + 1, start):
        start = above
    if text.startswith("#,", above, start):
        return Edit(above, above + 2, "#, fuzzy,")
    return Edit(start, start, "#, fuzzy\n")
