"""Decodes the cues of SRT and WebVTT files.

Libraries for them round the times, and drop notes, styles and regions. So the text of each cue is
replaced where it stands.
"""

import re
from collections.abc import Iterator

from t2t_lite.data_generators.protected_spans import Kind, Span
from t2t_lite.errors import UserError
from t2t_lite.inference.documents import editing
from t2t_lite.inference.documents.editing import Decode
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath

_TIME = r"-?\d+:\d+(?::\d+)?(?:[.,:]\d+)?"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?:[ \t].*)?")
_MEANT_AS_TIMING = re.compile(
    r"^(?:[ \t]*[\d:.,]*\d[ \t]*-->|[ \t]*\d+:\d+:\d+.*\d:\d+:\d).*", re.M
)
# An SRT cue runs up to the next one's number, over any blank lines. A WebVTT cue ends at the first.
_END_OF_SRT_CUE = re.compile(r"\n[ \t]*\d+[ \t]*\n\Z")
_END_OF_VTT_CUE = re.compile(r"\n\n|\n[ \t]+\n(?=NOTE|.*\n\Z)")
_VTT_TAG = re.compile(r"<(/?)([a-z]*)[^<>\n]*>")


def decode_srt(text: str, path: StrPath, decode: Decode) -> str:
    cues = _cues(text, path, _END_OF_SRT_CUE)
    parts = [(start, MarkedText(cue, line, escape=_escape_srt)) for start, line, cue in cues]
    if text.strip() and not parts:
        raise UserError(f"{path}, line 1: broken SRT (it has no cue). Check the file.")
    return editing.decode_in_place(text, parts, decode)


def decode_vtt(text: str, path: StrPath, decode: Decode) -> str:
    if not text.lstrip().startswith("WEBVTT"):
        raise UserError(
            f"{path}, line 1: broken WebVTT (it must begin with WEBVTT). Add that line."
        )
    parts = [
        (start, _marked_vtt(cue, line)) for start, line, cue in _cues(text, path, _END_OF_VTT_CUE)
    ]
    return editing.decode_in_place(text, parts, decode)


def _cues(text: str, path: StrPath, end: re.Pattern[str]) -> Iterator[tuple[int, int, str]]:
    """The start, the line and the text of each cue."""
    timings, line_of = list(_MEANT_AS_TIMING.finditer(text)), editing.LineCounter(text)
    limits = [timing.start() for timing in timings[1:]] + [len(text)]
    for timing, limit in zip(timings, limits, strict=False):
        line = line_of(timing.start())
        if not _TIMING.fullmatch(timing[0]):
            raise UserError(
                f"{path}, line {line}: broken timing. Write it as 00:01:02,500 --> 00:01:04,000."
            )
        found = end.search(text, timing.end(), limit)
        yield timing.end() + 1, line + 1, text[timing.end() + 1 : found.start() if found else limit]


def _marked_vtt(cue: str, line: int) -> MarkedText:
    """In WebVTT anything between `<` and `>` is a tag, as in `<v Ana>` and `<c.yellow>`."""
    tags = [
        Span(*tag.span(), Kind.CLOSING if tag[1] else Kind.OPENING, tag[2], is_markup=True)
        for tag in _VTT_TAG.finditer(cue)
    ]
    return MarkedText(cue, line, tags, _escape_srt if "<" in _VTT_TAG.sub("", cue) else _escape_vtt)


def _escape_srt(text: str) -> str:
    return text.replace("-->", "→")


def _escape_vtt(text: str) -> str:
    return text.replace("<", "&lt;").replace("-->", "--&gt;")
