"""Finds the parts of a text that must come through a model unchanged. See `docs/real-text.md`."""

import enum
import html
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex


class Kind(enum.Enum):
    WORD = enum.auto()  # Stands where a word does, and may move: `{name}`, a URL, inline code.
    POSITIONAL = enum.auto()  # The same, but it is filled by its position: `%s` or `{}`.
    ESCAPE = enum.auto()  # A way to write a character: `&amp;` or `%%`.
    OPENING = enum.auto()
    CLOSING = enum.auto()
    BREAK = enum.auto()  # No sentence runs across it: `<br>`, a tab, a blank line.
    WRAP = enum.auto()  # Stands for a space within a sentence: a line end, or `&nbsp;`.
    SHORTCUT = enum.auto()  # Marks the letter of a menu shortcut, as in `_File`.


class Span(NamedTuple):
    """A protected range of a text.

    Attributes:
        name: What pairs an opening with its closing; or the character that an escape stands for.
        is_markup: Whether a document's parser found it, so that it is already in the file's syntax.
    """

    start: int
    end: int
    kind: Kind
    name: str = ""
    is_markup: bool = False

    @property
    def stands_for_a_word(self) -> bool:
        return self.kind in (Kind.WORD, Kind.POSITIONAL)


#: A sentinel is the first of these that its text does not have before a digit, and then a number.
SENTINEL_LETTERS = "XYZQK"
BLOCK_TAGS = frozenset(
    """address article aside blockquote body br button caption dd details dialog div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li link main meta nav
    ol optgroup option p section select summary table tbody td tfoot th thead title tr ul""".split()  # noqa: SIM905
)
CODE_TAGS = frozenset({"code", "kbd", "samp", "tt", "var"})
# Any other name is a tag only if it is closed or has attributes, since `<filter>` is a word.
_ALWAYS_TAGS = re.compile("[bipu]|br|hr|h[1-6]|em|strong|span|div|li|[ou]l|t[dhr]|wbr|img")

# The space flag of printf is left out, or `100% sure` would hold a placeholder.
_FORMAT = r"[-+#0'_^]*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?))?(?:hh|ll|I64|[hlLqjzt])?"
_IN_URL = r"""[^\s<>"`()\[\]\p{Pi}\p{Pf}\u3000-\u30ff\uff00-\uffef]"""
_EMOJI = r"(?:(?:\p{Emoji_Presentation}|\p{Extended_Pictographic}\ufe0f)[\ufe0f\u200d]*+)++"
_PLACEHOLDER = rf"""
      (?P<word>
          %[A-Za-z_]\w{{2,}}%(?![\w(]) | %L?[1-9]\d?(?![\d$]|(?:\.\d+|l*)[dfsux]\b)  # Symfony, Qt.
        | %(?:\d+\$|\([^()\n]*\)|<\w+>){_FORMAT}[A-Za-z@]
        | \{{\{{\{{?[^{{}}\n]+\}}\}}\}}? | \{{%[^{{}}\n]*%\}}  # Templates.
        | [%$\#]?\{{[\w.\[\]-]+(?:![rsa])?(?:[:,](?:[^{{}}\n]|\{{\w*\}})*)?\}}
        | \$t\([^()\n]*\) | \$[A-Za-z_]\w*\$?
      )
    | (?P<positional> %{_FORMAT}[A-Za-z@] | \{{(?:![rsa])?(?::[^{{}}\n]*)?\}} )
    | (?P<percent> %% )
    | (?P<tag>
        <(?P<closes>/)?(?P<name>[A-Za-z\d][\w:.-]*+)
        (?P<attributes>(?:\s(?:[^<>"']|"[^<"]*"|'[^<']*')*?)?)(?P<is_empty>/)?>
      )
"""
_PLACEHOLDERS = regex.compile(_PLACEHOLDER, regex.VERBOSE)
_SPANS = regex.compile(
    rf"""
      (?P<word>
          (?<!`)(?P<ticks>`++)[^\n]{{1,500}}?(?<![`\s])(?P=ticks)(?!`)
        | <(?P<code>{"|".join(sorted(CODE_TAGS))})\b[^<>]*>(?s:.{{0,500}}?)</(?P=code)>
        | <(?:\w+://|[\w.+-]+@)[^\s<>]+>
        | (?<![A-Za-z])(?:[A-Za-z][A-Za-z\d+]{{1,15}}://|www\.|mailto:)
          (?:{_IN_URL}|[(\[]{_IN_URL}*+[)\]])+(?<![.,;:!?'*])
        | (?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+
      )
    | (?P<break> <!--(?s:.{{0,2000}}?)--> | \{{\\[^{{}}]*\}} )  # A comment, or a subtitle's style.
    | (?P<break> (?<=(?:^|\p{{STerm}})\ ?){_EMOJI} | {_EMOJI}(?=\ ?$) ) | (?P<word> {_EMOJI} )
    | (?P<entity> &(?:[A-Za-z][\w.-]*|\#\d{{1,7}}|\#[xX][\dA-Fa-f]{{1,6}}); )
    | {_PLACEHOLDER}
    """,
    regex.VERBOSE,
)
_MAX_BRACES = 8  # How deep they may nest. Without a bound, unclosed ones take quadratic time.
_BALANCED = r"(?:[^{}]++|\{" * _MAX_BRACES + "[^{}]*+" + r"\})*+" * _MAX_BRACES
# ICU's plural and select, whose branches are text.
_MESSAGE = regex.compile(
    rf"""
    \{{\s*[\w.]+\s*,\s*(?P<type>plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?
    (?:\s*[=\w-]+\s*\{{(?P<branch>{_BALANCED})\}})+\s*\}}
    """,
    regex.VERBOSE,
)
_MAY_HAVE_SPANS = re.compile(r"[%{<&`$@\u231a-\u2b55\ufe0f\U0001f000-\U0001faff]|://|www\.|mailto:")

_LINE_END = re.compile(r"(?<!\s)[^\S\n]*+\n\s*")
_LAYOUT = regex.compile(
    r"""
      (?<!\s)[^\S\n]*+\n\s*+[-–—•*]\ + | ^[-–—•*]\ + | (?<!\s)\s*\n(?=-)  # Lists and dialogue.
    | (?<!\s)(?:[^\S\n]*+\n\s+ | \ *+\t\s* | \ {3,}+(?![\r\n]) | \ \|\ ) | (?<=\p{STerm})\|
    | (?<=[\p{STerm}:\])][\p{Pe}\p{Pf}"']*(?:</\w+>)*)\s*\n  # The line ends a sentence.
    | (?<!\s)\s*\n(?=\p{Lu}[^\n.:]{0,30}:\s)  # The next has a label.
    """,
    regex.VERBOSE,
)


def find(
    text: str,
    known: Sequence[Span] = (),
    patterns: Sequence[re.Pattern[str]] = (),
    built_in: bool = True,
) -> list[Span]:
    """The spans of a text in order, the `known` ones included. Openings and closings nest.

    Args:
        patterns: The user's own, each match of which is protected as a word.
        built_in: Whether to look for placeholders, tags, entities, addresses, code and emoji.
    """
    built_in = built_in and may_have_spans(text)
    spans = merge(known, _message_syntax(text) if built_in else ())
    found: list[Span] = []
    for start, end in gaps(spans, 0, len(text)):
        for pattern in patterns:
            matches = pattern.finditer(text, start, end)
            found += (Span(*match.span(), Kind.WORD) for match in matches if match[0].strip())
        found += map(_classify, _SPANS.finditer(text, start, end)) if built_in else ()
    return _pair(text, merge(spans, found))


def may_have_spans(text: str) -> bool:
    """False for most plain text, which then has none of the built-in kinds."""
    return bool(_MAY_HAVE_SPANS.search(text))


def find_layout(text: str, reflows: bool) -> Iterator[Span]:
    """Line ends, tabs and bullets. If the text `reflows`, as HTML does, they separate nothing."""
    if not reflows:
        yield from (
            Span(match.start(), match.end(), Kind.BREAK) for match in _LAYOUT.finditer(text)
        )
    yield from (Span(*match.span(), Kind.WRAP) for match in _LINE_END.finditer(text))


def find_syntax(text: str) -> list[Span]:
    """Only the placeholders and tags: what would break a program if a model made it up."""
    if not may_have_spans(text):
        return []
    spans = _pair(text, list(map(_classify, _PLACEHOLDERS.finditer(text))))
    return [span for span in spans if span.kind != Kind.ESCAPE]


def holds_positional(span: str) -> bool:
    """Whether a tag, an address or code has a positional placeholder inside, as `<a href="%s">`."""
    return bool(re.search(r"%l*[sdiu]|\{\}", span))


def merge(first: Sequence[Span], others: Iterable[Span]) -> list[Span]:
    """`first`, and those of the `others` that fit between: the leftmost, and then the longest."""
    ahead, merged = sorted(first, key=lambda span: -span.start), list[Span]()
    for span in sorted(others, key=lambda span: (span.start, -span.end)):
        while ahead and ahead[-1].start < span.end and ahead[-1].end <= span.start:
            merged.append(ahead.pop())
        is_free = not ahead or span.end <= ahead[-1].start
        if is_free and (not merged or merged[-1].end <= span.start):
            merged.append(span)
    return merged + ahead[::-1]


def gaps(spans: Iterable[Span], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The ranges of text around spans that lie in order between `start` and `end`."""
    for span in spans:
        yield start, span.start
        start = span.end
    yield start, end


def _classify(match: regex.Match[str]) -> Span:
    group, (start, end) = match.lastgroup, match.span()
    if group == "entity":
        character = html.unescape(match[0])
        return Span(start, end, Kind.WRAP if character.isspace() else Kind.ESCAPE, character)
    if group == "percent":
        return Span(start, end, Kind.ESCAPE, "%")
    if group == "word" and holds_positional(match[0]):
        return Span(start, end, Kind.POSITIONAL)
    if group != "tag":
        return Span(start, end, Kind[group.upper()])
    name = match["name"].lower()
    if match["is_empty"] or name == "img":
        kind = Kind.POSITIONAL if holds_positional(match[0]) else Kind.WORD
        return Span(start, end, Kind.BREAK if name in BLOCK_TAGS else kind)
    return Span(start, end, Kind.CLOSING if match["closes"] else Kind.OPENING, name)


def _message_syntax(text: str) -> Iterator[Span]:
    """All of an ICU message but its branches, and the `#` that stands for a plural's number."""
    for match in _MESSAGE.finditer(text, overlapped=True):
        branches = [Span(start, end, Kind.WORD) for start, end in match.spans("branch")]
        yield from (Span(a, b, Kind.BREAK) for a, b in gaps(branches, *match.span()))
        if match["type"] != "select":
            places = (i for i in range(*match.span()) if text[i] == "#" and text[i - 1] != "&")
            yield from (Span(i, i + 1, Kind.WORD) for i in places)


def _pair(text: str, spans: list[Span]) -> list[Span]:
    """Turns blocks, and tags without a partner, into breaks; or into text, if they are words."""
    unclosed: list[int] = []
    paired: set[int] = set()
    for i, span in enumerate(spans):
        if span.kind == Kind.OPENING:
            unclosed.append(i)
        elif span.kind == Kind.CLOSING:
            for depth in reversed(range(len(unclosed))):
                if spans[unclosed[depth]].name == span.name:
                    paired |= {unclosed[depth], i}
                    del unclosed[depth:]
                    break
    closed = {span.name for span in spans if span.kind == Kind.CLOSING}
    kept = []
    for i, span in enumerate(spans):
        is_tag = span.kind in (Kind.OPENING, Kind.CLOSING)
        if not is_tag or (i in paired and span.name not in BLOCK_TAGS):
            kept.append(span)
        elif (
            span.is_markup
            or span.name in closed
            or _ALWAYS_TAGS.fullmatch(span.name)
            or "=" in text[span.start : span.end]
        ):
            kept.append(span._replace(kind=Kind.BREAK))
        else:  # A placeholder may stand inside, as in `<name of %s>`.
            inside = _SPANS.finditer(text, span.start + 1, span.end)
            kept += map(_classify, inside)
    return kept
