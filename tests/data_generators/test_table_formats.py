"""XLSX, Parquet and TMX."""

import datetime
import gzip
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.errors import UserError
from tests.bin.test_datagen import stored_pairs
from tests.support import assert_refused, call, succeed

PAIRS = [("Hi, you", "Hallo"), ("Bye", "Tschüs")]


def read(path, *columns, **options):
    rows = TableFile(path, *columns, **options)
    return [row if isinstance(row, Dropped) else row[1:3] for row in rows]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def memory(path, units, encoding="utf-8", start="", srclang="en"):
    """Writes a TMX file with one unit per line from line 4. A unit may have a `srclang`."""
    body = "\n".join(
        (f'<tu srclang="{unit["srclang"]}">' if "srclang" in unit else "<tu>")
        + "".join(f'<tuv xml:lang="{x}"><seg>{unit[x]}</seg></tuv>' for x in unit if x != "srclang")
        + "</tu>"
        for unit in units
    )
    head = f'<?xml version="1.0" encoding="{encoding}"?>\n{start}<tmx version="1.4">\n'
    text = f'{head}<header srclang="{srclang}"/><body>\n{body}</body></tmx>'
    path.write_bytes(text.encode(encoding))
    return path


WRITERS = {
    "xlsx": lambda path: workbook(path, Pairs=[("Source", "Target"), *PAIRS]),
    "parquet": lambda path: parquet(path, [{"target": y, "source": x} for x, y in PAIRS]),
    "tmx": lambda path: memory(path, [{"de-DE": y, "en-GB": x} for x, y in PAIRS]),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_an_extension_that_cannot_be_right_yields_to_the_content(kind, tmp_path):
    path = WRITERS[kind](tmp_path / "pairs.csv")
    succeed(call("datagen", data_dir=tmp_path / "data", train_file=path))
    assert stored_pairs(tmp_path / "data") == sorted(PAIRS)
    path = path.rename(tmp_path / "pairs.txt")
    result = call("datagen", data_dir=tmp_path / "other", train_targets=path)
    assert "--train_file" in result.err
    assert result.status == (kind != "tmx")  # Markup may be someone's text.


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_is_refused(kind, tmp_path):
    path = WRITERS[kind](tmp_path / f"pairs.{kind}")
    path.write_bytes(path.read_bytes()[:-20])
    assert_refused(call("datagen", data_dir=tmp_path / "data", train_file=path), path)
    assert not (tmp_path / "data").exists()


def test_a_workbooks_cells_read_as_they_look(tmp_path):
    rows = [["Report"], [], ["inputs", "targets"], [7, 0.1 + 0.2], ["a\nb", "#N/A"]]
    rows += [[datetime.date(2024, 2, 1), True], ["c", "=A1"]]
    assert set(read(workbook(tmp_path / "a.xlsx", Pairs=rows))) == {
        Dropped("above_header", 1),
        Dropped("empty", 2),
        ("7", "0.3"),
        Dropped("spreadsheet_error", 5),
        ("2024-02-01", "TRUE"),
        Dropped("empty", 7),  # No spreadsheet has worked out its value.
    }


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Notes=[["a", "b"]], Pairs=PAIRS)
    with pytest.raises(UserError, match=r"Notes, Pairs.*--sheet"):
        read(path)
    with pytest.raises(UserError, match="Pairs"):
        read(path, sheet="Pears")
    assert read(path, sheet="Pairs") == PAIRS


def test_another_zip_archive_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("pairs.tsv", "a\tb")
    with pytest.raises(UserError, match="Unpack it"):
        read(tmp_path / "a.xlsx")


def test_parquet_may_nest_its_texts_and_lack_some(tmp_path):
    rows = [{"id": 1, "translation": {"de": y, "en": x}} for x, y in [*PAIRS, ("Oh", None)]]
    path = parquet(tmp_path / "a.parquet", rows)
    assert read(path, "en", "de") == [*PAIRS, Dropped("missing_column", 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_a_memory_loses_its_codes_and_keeps_its_text(encoding, tmp_path):
    marked = "<bpt>&lt;b></bpt>Salt<ept>&lt;/b></ept> &amp; <hi>oil</hi>"
    path = memory(tmp_path / "a.tmx", [{"en": marked, "de": "Öl"}, {"en": "alone"}], encoding)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert read(path) == [("Salt & oil", "Öl"), Dropped("missing_column", 5)]


def test_two_of_a_memorys_three_languages_must_be_named(tmp_path):
    path = memory(tmp_path / "a.tmx", [{"en-US": "one", "de": "eins", "fr": "un"}])
    for columns in [(), ("en", "es")]:
        with pytest.raises(UserError, match="en-us, de, fr"):
            read(path, *columns)
    assert read(path, "FR", "en") == [("un", "one")]


@pytest.mark.parametrize("srclang", ["*all*", "de"])
def test_a_units_source_language_overrides_the_headers(srclang, tmp_path):
    units = [{"srclang": "EN-us", "de": "eins", "en": "one"}]
    assert read(memory(tmp_path / "a.tmx", units, srclang=srclang)) == [("one", "eins")]


@pytest.mark.parametrize(
    ("srclang", "second", "cause"),
    [("*ALL*", {}, r"\*all\*"), ("en", {"srclang": "de"}, "line 5: this unit's source is de")],
)
def test_a_memory_without_one_direction_needs_its_languages_named(srclang, second, cause, tmp_path):
    units = [{"de": "eins", "en": "one"}, {"en": "two", "de": "zwei", **second}]
    path = memory(tmp_path / "a.tmx", units, srclang=srclang)
    with pytest.raises(UserError, match=f"{cause}.*--inputs_column"):
        read(path)
    assert read(path, "en", "de") == [("one", "eins"), ("two", "zwei")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("one<ph/>two", "one two"),
        ("One.<ph>&lt;br></ph><ph/><hi>Two</hi>", "One. Two"),
        ("(<ph/>one<ph/>), <ph/>two<ph/>", "(one), two"),
        ("<bpt/>O<ept/>ne", "One"),
    ],
)
def test_a_standalone_code_keeps_words_apart(segment, text, tmp_path):
    assert read(memory(tmp_path / "a.tmx", [{"en": segment, "de": "x"}])) == [(text, "x")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("character", ["&#x1E;", "&#11;", "\x1e", "&#xD83D;"])
def test_a_unit_with_a_character_that_xml_forbids_is_dropped(character, encoding, tmp_path):
    units = [{"en": f"a{character}b", "de": "x"}, {"en": "c &amp; &#xE9;&#9;d", "de": "y"}]
    found = read(memory(tmp_path / "a.tmx", units, encoding))
    assert found == [Dropped("invalid_character", 4), ("c & é\td", "y")]


def test_a_forbidden_character_is_found_across_chunks(tmp_path):
    units = [{"en": "&#x1E;" * 30_000, "de": "x"}, {"en": "a", "de": "y"}]
    assert read(memory(tmp_path / "a.tmx", units)) == [Dropped("invalid_character", 4), ("a", "y")]


def test_a_named_encoding_wins_over_a_memorys_declaration(tmp_path):
    path = memory(tmp_path / "a.tmx", [{"en": "oil", "de": "Öl"}])
    path.write_bytes(path.read_bytes().decode().encode("cp1252"))
    assert read(path, encoding="cp1252") == [("oil", "Öl")]


def test_a_memory_cannot_take_in_another_file(tmp_path):
    (tmp_path / "private").write_text("secret")
    start = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    with pytest.raises(UserError, match="broken XML"):
        read(memory(tmp_path / "a.tmx", [{"en": "a &x;", "de": "b"}], start=start))


@pytest.mark.parametrize("kind", WRITERS)
def test_a_table_may_have_a_remote_address(kind, tmp_path):
    assert read(WRITERS[kind](tmp_path / f"t.{kind}").as_uri()) == PAIRS
