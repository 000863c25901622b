"""The messages of a gettext catalogue: a PO file, or a POT template."""

import gettext
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from t2t_lite import extras
from t2t_lite.data_generators.sources import lines
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, make_pair
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

CHARSET = re.compile(r'^"Content-Type:[^"\n]*charset=([\w.-]+)', re.MULTILINE)

# polib accepts a string without its closing quotation mark, and takes its last character for one.
_LINE = re.compile(r'\s*(#.*|(msg(ctxt|id|id_plural|str|str\[\d+\])\s+)?"([^"\\]|\\.)*+"\s*)?')
# polib does not say where a message lies, which an edit that leaves the rest alone must know.
_STRING = r'[ \t]+".*(?:\s*\n[ \t]*".*)*'
_MESSAGE = re.compile(
    rf"^(?P<keys>(?:[ \t]*msg(?:ctxt|id|id_plural){_STRING}\s*\n)+)"
    rf"(?P<strings>[ \t]*msgstr\S*{_STRING}(?:\s*\n[ \t]*msgstr\S*{_STRING})*)",
    re.MULTILINE,
)
_NUMBERS_TRIED = 200


class Message(NamedTuple):
    """A message, with one source and one target for each of its plural forms.

    Attributes:
        entry: Its `polib.POEntry`.
        match: Where its `keys` and its translated `strings` are in the file.
    """

    line: int
    sources: list[str]
    targets: list[str]
    entry: Any
    match: re.Match[str]


def encoding_of(path: StrPath, encoding: str) -> str:
    """The header's charset, unless the user has named another encoding than UTF-8."""
    declared = CHARSET.search(lines.first_bytes(path).decode("latin-1"))
    is_used = declared and declared[1] != "CHARSET" and encoding == "utf-8"
    return declared[1] if declared and is_used else encoding


def parse(text: str, path: StrPath) -> Iterator[Message]:
    """The messages that are not obsolete. Lines must end in LF."""
    polib = extras.require("polib", "documents", "A gettext catalogue")
    for number, line in enumerate(text.split("\n"), start=1):
        if not _LINE.fullmatch(line):
            raise _broken(path, number, "no keyword with a quoted string, and no comment")
    try:
        catalogue = polib.pofile(text + "\n", encoding="utf-8")
    except OSError as error:
        number = int(found[1]) if (found := re.search(r"line (\d+)", str(error))) else 1
        raise _broken(path, number, "a keyword out of order") from None
    matches = (x for x in _MESSAGE.finditer(text) if x["keys"].split() != ["msgid", '""'])
    forms, line_number, done = _plural_forms(catalogue.metadata), 1, 0
    for entry in (entry for entry in catalogue if not entry.obsolete):
        if not (match := next(matches, None)):
            raise _broken(path, entry.linenum, "a message without msgstr")
        line_number += text.count("\n", done, done := match.start())
        count = max(len(entry.msgstr_plural), max(forms) + 1) if entry.msgid_plural else 0
        sources = [_source_of_form(entry, form, forms) for form in range(count)] or [entry.msgid]
        targets = [entry.msgstr_plural.get(form, "") for form in range(count)] or [entry.msgstr]
        yield Message(line_number, sources, targets, entry, match)


def read_pairs(path: StrPath, encoding: str) -> Iterator[Pair | Dropped]:
    """A message with plural forms gives a pair for its singular, and one for its plural."""
    for message in parse("\n".join(lines.read_lines(path, encoding_of(path, encoding))), path):
        by_source: dict[str, str] = {}
        for source, target in zip(message.sources, message.targets, strict=True):
            by_source[source] = by_source.get(source) or target
        for source, target in by_source.items():
            pair = make_pair(message.line, source, target)
            is_doubtful = message.entry.fuzzy and isinstance(pair, Pair)
            yield Dropped("needs_review", message.line) if is_doubtful else pair


def _plural_forms(header: dict[str, str]) -> list[int]:
    """The form that each small number takes. A template has no rule yet, and gets English's."""
    rule = re.search(r"\bplural\s*=([^;]*)", header.get("Plural-Forms", ""))
    try:
        form = gettext.c2py(rule[1] if rule else "n != 1")
        return [min(form(n), 9) for n in range(_NUMBERS_TRIED)]
    except (ValueError, ArithmeticError):
        return _plural_forms({})


def _source_of_form(entry: Any, form: int, forms: list[int]) -> str:
    """`One file` suits the form for 1, unless that is also the form for 21, as in Russian."""
    has_number = re.search("[%{]", entry.msgid)
    is_singular = form == forms[1] != forms[2] and (has_number or form not in forms[2:])
    return entry.msgid if is_singular else entry.msgid_plural


def _broken(path: StrPath, line: int, cause: str) -> UserError:
    return UserError(f"{path}, line {line}: broken PO ({cause}). Fix it, or export it again.")
