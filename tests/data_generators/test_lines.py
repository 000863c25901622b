import bz2
import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from t2t_lite.data_generators.sources.lines import line_groups, read_lines
from t2t_lite.errors import UserError

CLEAN = "Grüße\n\n猫 x\n"
AS_SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no final newline": CLEAN[:-1].encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "text").write_bytes(content)
        return list(read_lines(tmp_path / "text", **options))

    return read


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    assert read(AS_SAVED[form]) == ["Grüße", "", "猫 x"]


@pytest.mark.parametrize("character", "\r\u2028\u2029\x85\v\f\x1c")
def test_only_a_line_feed_ends_a_line(read, character):
    assert read(f"a{character}b\nc\n".encode()) == [f"a{character}b", "c"]


@pytest.mark.parametrize(("content", "count"), [(b"", 0), (b"a", 1), (b"a\n", 1), (b"a\n\n", 2)])
def test_line_counts(read, content, count):
    assert len(read(content)) == count


def test_broken_bytes_are_refused_with_file_line_and_cure(read):
    content = b"plain\n" * 30_000 + "café au lait\n".encode("latin-1")
    with pytest.raises(UserError, match=r"text, line 30001: .*--encoding"):
        read(content)
    assert read(content, encoding="latin-1")[-1] == "café au lait"


@pytest.mark.parametrize(
    ("text", "encoding"), [("谢谢", "gbk"), ("Ã©", "cp1252"), ("Рё", "cp1251")]
)
def test_a_named_encoding_wins_over_bytes_that_are_also_utf8(read, text, encoding):
    assert text.encode(encoding).decode("utf-8") != text
    assert read(text.encode(encoding), encoding=encoding) == [text]


def test_a_byte_order_mark_wins_over_a_named_encoding(read):
    assert read("café".encode("utf-8-sig"), encoding="cp1252") == ["café"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_broken_utf16_is_refused_with_its_line(read, encoding):
    content = "\ufeff上\n上\n\udc00\n".encode(encoding, "surrogatepass")
    with pytest.raises(UserError, match="line 3"):
        read(content)


def test_compression_goes_by_the_content(tmp_path):
    (tmp_path / "unpacked by the browser.gz").write_text("a\n")
    assert list(read_lines(tmp_path / "unpacked by the browser.gz")) == ["a"]
    with xopen(tmp_path / "a.zst", "w", threads=0) as file:
        file.write("b\n")
    assert list(read_lines(tmp_path / "a.zst")) == ["b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"abc\n" * 1000)[:-12], "cut short"),
        (b"PK\x03\x04....", "zip"),
        ("some words\n".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_what_is_not_text_is_named(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


class Trickle:
    """A pipe that delivers a few bytes at a time."""

    def __init__(self, content, size):
        self.chunks = (content[i : i + size] for i in range(0, len(content), size))

    def read1(self, _):
        return next(self.chunks, b"")


@given(st.lists(st.text("aé猫😀 \t\u2028")), st.integers(1, 7), st.sampled_from(["\n", "\r\n"]))
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, size, end):
    stream = Trickle("".join(line + end for line in lines).encode(), size)
    assert [line for group in line_groups(stream, "pipe") for line in group] == lines


def test_a_line_is_delivered_before_the_pipe_is_read_again():
    stream = Trickle(b"a\nb\nc\n", 4)
    assert next(line_groups(stream, "pipe")) == ["a", "b"]
    assert stream.read1(4) == b"c\n"
