"""The one line reader, for corpora, vocabularies, decoder input and references.

A line ends at LF. Carriage returns before it are dropped; any other CR, and U+2028 and its kin,
are text. Only a file that has no LF in its first million characters is split at CR. Compression
(gzip, bzip2, xz) and a byte order mark are recognised from the first bytes.
"""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from t2t_lite import limits
from t2t_lite.errors import UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

ZIP, PARQUET = b"PK\x03\x04", b"PAR1\x15"

_CHUNK_BYTES = 1 << 16
_CHARACTERS_WITHOUT_LF = 1_000_000
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_AS_A_TABLE = "Give a table to datagen as --train_file. Otherwise unpack it, or save it as text."
_NOT_TEXT = {
    ZIP: f"a zip archive or an Office document. {_AS_A_TABLE}",
    PARQUET: f"a Parquet table. {_AS_A_TABLE}",
    rb"\xd0\xcf\x11\xe0": "an old Office document. Save it as text, CSV or XLSX.",
    rb"%PDF-|\{\\rtf1": "a formatted document. Save it as plain text.",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar( {2})?\0": "an archive. Unpack it.",
    rb"\x89PNG|\xff\xd8\xff|RIFF.{4}(WAVE|WEBP)": "an image or a recording. Give a list of paths.",
    rb"version https://git-lfs": "only a pointer of Git LFS. Run git lfs pull.",
}
_BYTE_ORDER_MARKS = {  # UTF-32's begins like UTF-16's, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def read_lines(path: StrPath, encoding: str = "utf-8") -> Iterator[str]:
    """Yields the lines of a text file, without their ends.

    Args:
        path: The file, compressed or not.
        encoding: For a file that has no byte order mark and is not UTF-8.

    Raises:
        UserError: If the file is missing, or is not text in that encoding.
    """
    with _open(path) as file:
        for group in line_groups(file, str(path), encoding):
            yield from group


def read_chunks(path: StrPath) -> Iterator[bytes]:
    """A file's bytes, decompressed."""
    with _open(path) as file:
        yield from _chunks(file, str(path))


def first_bytes(path: StrPath) -> bytes:
    return next(read_chunks(path), b"")


def line_groups(stream: BinaryIO, name: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of an open stream that messages call `name`, as many at a time as have arrived."""
    pending: list[str] = []
    count = size = 0
    try:
        for text in _with_line_feeds(_decode(_chunks(stream, name), name, encoding)):
            first, *others = text.split("\n")
            pending.append(first)
            if (size := size + len(first)) > limits.CHARACTERS:
                raise UserError(
                    f"{name}, line {count + 1}: it has over {limits.CHARACTERS:,} characters. "
                    "Split it into sentences or paragraphs."
                )
            if others:
                ended, pending, size = (
                    ["".join(pending), *others[:-1]],
                    others[-1:],
                    len(others[-1]),
                )
                count += len(ended)
                # Joining files with `cat` leaves byte order marks at the starts of lines.
                yield [line.rstrip("\r").removeprefix("\ufeff") for line in ended]
    except UnicodeError as error:
        raise UserError(
            f"{name}, line {count + 1}: not valid {getattr(error, 'encoding', encoding)} text. "
            "Mend the line, or name the file's encoding, as in --encoding=cp1252."
        ) from None
    if last := "".join(pending).removeprefix("\ufeff"):
        yield [last.rstrip("\r")]


def _with_line_feeds(texts: Iterator[str]) -> Iterator[str]:
    head, size = [], 0
    for text in texts:
        head.append(text)
        if "\n" in text or (size := size + len(text)) > _CHARACTERS_WITHOUT_LF:
            break
    start = "".join(head)
    if "\n" in start or "\r" not in start:
        yield from itertools.chain([start], texts)
        return
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, itertools.chain([start], texts))
    yield newlines.decode("", final=True)


def _open(path: StrPath) -> BinaryIO:
    local = remote.for_reading(path)
    if local.is_dir():
        raise UserError(f"{path} is a folder. Give a file.")
    try:
        return local.open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


class _Counted:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.count = stream, 0

    def read(self, size: int = -1) -> bytes:
        content = self._stream.read(size)
        self.count += len(content)
        return content


def _chunks(stream: Any, name: str) -> Iterator[bytes]:
    """The stream's bytes, decompressed. Each chunk comes as soon as a pipe has it."""
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)
    head, packed, unpacked = stream.peek(16), _Counted(stream), 0
    for magic, decompress in _DECOMPRESSORS.items():
        if head.startswith(magic):
            stream = decompress(packed)
    try:
        while chunk := stream.read1(_CHUNK_BYTES):
            unpacked += len(chunk)
            limits.check_unpacked(name, packed.count or unpacked, unpacked)
            yield chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{name} is damaged or cut short ({error}). Copy it again.") from None


def _decode(chunks: Iterator[bytes], name: str, encoding: str) -> Iterator[str]:
    """Decodes as far as it can before it raises, so that the caller knows the faulty line."""
    try:
        "".encode(encoding)
    except LookupError:
        raise UserError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or latin-1.") from None
    head = next(chunks, b"")
    for start, kind in _NOT_TEXT.items():
        if re.match(start, head, re.DOTALL):
            raise UserError(f"{name} is not text, but {kind}")
    marked = next((e for mark, e in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    decoder = codecs.getincrementaldecoder(marked or encoding)()
    # One --encoding serves several files, and those of them that are UTF-8 must not be garbled.
    may_be_utf8 = not marked and "\n".encode(encoding) == b"\n"
    if may_be_utf8 and head.count(0) > len(head) // 4 + 1:
        raise UserError(
            f"{name} is binary, or UTF-16 without a byte order mark. If it is text, name its "
            "encoding, as in --encoding=utf-16-le."
        )
    for chunk in itertools.chain([head], chunks):
        if may_be_utf8 and not chunk.isascii():
            may_be_utf8 = False
            if _is_utf8(chunk):
                decoder = codecs.getincrementaldecoder("utf-8")()
        state = decoder.getstate()
        try:
            yield decoder.decode(chunk)
        except UnicodeError:
            decoder.setstate(state)
            for byte in chunk:
                yield decoder.decode(bytes([byte]))
    yield decoder.decode(b"", final=True)


def _is_utf8(chunk: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(chunk).isascii()
    except UnicodeError:
        return False
