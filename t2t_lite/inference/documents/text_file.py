"""A document's text with LF for line ends, and the way back to bytes."""

from typing import NamedTuple

from t2t_lite.data_generators.sources import lines
from t2t_lite.store.atomic import StrPath

_BYTE_ORDER_MARK = "\ufeff"


class TextFile(NamedTuple):
    text: str
    line_end: str
    byte_order_mark: str

    def encode(self, text: str) -> bytes:
        """In UTF-8, which has every character that an output may have."""
        return (self.byte_order_mark + text.replace("\n", self.line_end)).encode(errors="replace")


def read(path: StrPath, encoding: str) -> TextFile:
    raw = "".join(lines.read_text(path, encoding))
    text = raw.removeprefix(_BYTE_ORDER_MARK)
    line_end = "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"
    return TextFile(text.replace(line_end, "\n"), line_end, raw[: len(raw) - len(text)])
