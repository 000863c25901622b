"""Documents come back as the same kind of file, with only their text changed."""

import gzip
import json
import re
import shutil
import subprocess

import bs4
import openpyxl
import polib
import pyarrow
import pyarrow.parquet
import pytest
from lxml import etree
from markdown_it import MarkdownIt

from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.errors import UserError
from t2t_lite.inference.documents.decoding import decode_document
from tests.inference.fakes import backwards, rewriting, seen


@pytest.fixture
def run(tmp_path):
    def decode(name, content, model=None, **options):
        source, destination = tmp_path / name, tmp_path / f"out.{name}"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        decode_document(model or rewriting(str.upper), source, destination, **options)
        return destination.read_bytes().decode(errors="surrogateescape")

    return decode


PO = r"""# A note.
msgid ""
msgstr ""
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;\n"

msgid "done"
msgstr "by a "
"person"

#: a.c:1
#, c-format
#| msgid "old"
msgctxt "menu"
msgid " say \"%s\"\n"
msgstr ""

msgid "one file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] "kept"
msgstr[2] ""

#~ msgid "gone"
#~ msgstr ""
"""


def test_po_gains_fuzzy_translations_and_keeps_the_rest(run):
    expected = (
        PO.replace("CHARSET", "UTF-8")
        .replace("#, c-format", "#, fuzzy, c-format")
        .replace('\\n"\nmsgstr ""', '\\n"\nmsgstr " SAY \\"%s\\"\\n"')
        .replace('msgid "one file"', '#, fuzzy\nmsgid "one file"')
        .replace('] ""', '] "%d FILES"')  # The first form is also that of 21.
    )
    assert run("a.pot", PO) == expected


def test_po_in_its_own_charset_comes_out_in_utf8(run):
    text = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={}\\n"\n\n'
    text += '{}msgid "é"\nmsgstr "{}"\n'
    found = run("a.po", text.format("ISO-8859-1", "", "").encode("latin-1"))
    assert found == text.format("UTF-8", "#, fuzzy\n", "É")


def test_menu_shortcuts_survive(run):
    labels = ["_Open file", "Vie_w", "Save &file", "R&D", "the file_name", "Open %(a_b)s"]
    model = backwards()
    found = json.loads(run("a.json", json.dumps(labels), model))
    assert found == [
        "_Datei öffnen",
        "_Ansicht",
        "&Datei sichern",
        "R&D",
        "file_name das",
        "%(a_b)s öffnen",
    ]
    assert seen(model)[:3] == ["Open file", "View", "Save file"]
    assert (
        run("b.json", '["_File..."]', rewriting(lambda _: "ファイル...")) == '["ファイル(_F)..."]'
    )
    assert json.loads(run("c.json", '["Bad file_name"]', model)) == ["file_name Bad"]


XLIFF_1 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file><body>
  <trans-unit id="1">
    <source>the <g id="1">red dog</g> &amp; <x id="2"/></source>{}
  </trans-unit>
  <trans-unit id="2"><source>dog</source><target>Köter</target></trans-unit>
  <trans-unit id="3"><source>dog</source>{}</trans-unit>
  <group translate="no"><trans-unit id="4"><source>dog</source></trans-unit></group>
  <trans-unit id="5">
    <source><bpt id="1">&lt;b></bpt>big<ept id="1">&lt;/b></ept> dog</source>{}</trans-unit>
</body></file></xliff>
""".replace("b>", "b&gt;")
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" trgLang="de"><file>
<unit id="1"><segment{}><source>the <pc id="1">dog</pc> <ph id="2"/></source>{}</segment>
<segment state="final"><source>dog</source><target>Köter</target></segment></unit></file></xliff>"""


def test_xliff_gains_targets_that_ask_for_review(run):
    target = '<target state="needs-review-translation" state-qualifier="mt-suggestion">{}</target>'
    expected = XLIFF_1.format(
        "\n    " + target.format('<x id="2"/> &amp; <g id="1">Hund rot</g> das'),
        target.format("Hund"),
        target.format('Hund <bpt id="1">&lt;b&gt;</bpt>groß<ept id="1">&lt;/b&gt;</ept>'),
    )
    given = XLIFF_1.format("", '<target state="new">dog</target>', "<target/>")
    assert run("a.xlf", given, backwards()) == expected
    expected = XLIFF_2.format(
        ' state="translated" subState="t2t:needs-review"',
        '<target><ph id="2"/> <pc id="1">Hund</pc> das</target>',
    )
    assert run("b.xliff", XLIFF_2.format("", ""), backwards()) == expected


def test_datagen_reads_what_a_person_has_translated(tmp_path, run):
    def read(name, **columns):
        rows = TableFile(tmp_path / name, **columns)
        return [getattr(row, "reason", None) or row[:3] for row in rows]

    run("a.po", PO)
    assert read("a.po") == [(7, "done", "by a person"), "empty", (18, "%d files", "kept")]
    assert read("out.a.po")[1:] == ["needs_review"] * 2
    assert read("a.po", inputs_column="target", targets_column="source")[0][1] == "by a person"
    run("a.xlf", XLIFF_1.format('<target>der <g id="1">Hund</g></target>', "", ""))
    assert read("a.xlf")[:3] == [(3, "the red dog &", "der Hund"), (6, "dog", "Köter"), "empty"]
    assert read("out.a.xlf")[2] == "needs_review"
    run("b.xlf", XLIFF_2.format("", ""))
    assert read("out.b.xlf") == ["needs_review", (3, "dog", "Köter")]


SRT = (
    "1\n0:00:01,5 --> 0:00:02,25 X1:4\n{{\\an8}}<i>{}</i>\n\n2\n00:00:03,000 --> 00:00:04,000\n{}\n"
)
VTT = (
    "WEBVTT\n\nNOTE a note\n\nintro\n00:01.000 --> 00:02.000 line:0\n"
    "<v Ana>{} <c.red>{}</c>\n\nNOTE end"
)


def test_subtitles_keep_their_times_styles_and_line_ends(run):
    cues = "a line that\nwraps on", "- who?\n\n- me"
    windows = "\ufeff" + SRT.replace("\n", "\r\n")
    given, expected = (
        windows.format(*(f(x).replace("\n", "\r\n") for x in cues)) for f in (str, str.upper)
    )
    assert run("a.srt", given) == expected
    assert run("a.vtt", VTT.format("you &amp; the", "dog")) == VTT.format("YOU &amp; THE", "DOG")
    spaced = "WEBVTT\n\n00:01.000 --> 00:02.000\n{}\n \nname\n00:02.000 --> 00:03.000\n \n{}\n\n"
    assert run("b.vtt", spaced.format("a", "b")) == spaced.format("A", "B")


HTML = """<!DOCTYPE html><title>{}</title><style>p {{color: red}}</style><!-- dog -->
<p class=a title='{}'>{}
<p>{}<br>{}</p><pre>the <b>dog</b></pre><div translate="no"><div>dog</div>dog</div>
<script>if (a < b) dog("<p>")</script>"""


def test_html_keeps_all_but_what_a_reader_sees(run):
    given = (
        'the <A href="?a&b">red dog</A>\n  sees <code>the dog</code>',
        '<img alt="big dog"> here',
    )
    expected = (
        '<code>the dog</code> sieht <A href="?a&b">Hund\n  rot</A> das',
        'hier <img alt="Hund groß">',
    )
    found = run("a.html", HTML.format("dog", "house", given[0], given[1], "file"), backwards())
    assert found == HTML.format("Hund", "Haus", *expected, "Datei")
    assert (
        run("b.html", "<p title='a'>b", rewriting(lambda _: "<'&"))
        == "<p title='&lt;&#x27;&amp;'>&lt;'&amp;"
    )


MARKDOWN = """---
title: dog
---
# {} {{#dog}}

> 1. {}
>    {}

- [x] {}

```
the dog
```

| {} | `a \\| b` |
|---|---|
| {} | {} |

<div><b>{}</b></div>

{}

[dog]: http://a.org "dog"
"""


def test_markdown_keeps_its_syntax(run):
    given = [
        "dog",
        "the **big _red_** dog",
        "sees `the dog`",
        "save[^1]",
        "file",
        "dog",
        "dog",
        "house",
    ]
    given += ['click [the dog](http://a.org/(b) "c)") \\* ![red](a.png) [dog] <http://a.org>']
    expected = [
        "Hund",
        "`the dog` sieht Hund **_rot_",
        "groß** das",
        "save[^1]",
        "Datei",
        "Hund",
        "Hund",
        "Haus",
    ]
    expected += ['<http://a.org> [dog] ![rot](a.png) \\* [Hund das](http://a.org/(b) "c)") klicke']
    assert run("a.md", MARKDOWN.format(*given), backwards()) == MARKDOWN.format(*expected)
    assert run("b.md", "a\n", rewriting(lambda _: "*b* [c]")) == "\\*b\\* \\[c\\]\n"


def test_json_keeps_its_keys_notes_and_layout(run):
    text = '{"dog": "%s",\n  "n": [1.10, "%s"], "@dog": {"description": "dog"},\n'
    text += '  "e": {"message": "%s", "description": "dog"}}'
    given, expected = ("a {name}", "b\\nc", "\\u00e9"), ("A {name}", "B\\nC", "\\u00c9")
    assert run("a.json", text % given) == text % expected


def test_a_table_gains_a_column(run, tmp_path):
    given = 'id;text;note\r\n1;"a;\r\nb";\r\n\r\n2;;x\r\n3;c %s\r\n'
    expected = 'id;text;note;output\r\n1;"a;\r\nb";;"A;\r\nB"\r\n\r\n2;;x;\r\n3;c %s;;C %s\r\n'
    assert run("a.csv", given, inputs_column="text") == expected
    assert run("a.tsv", 'a "b"\t1\nc\t2', inputs_column="1") == 'a "b"\t1\tA "B"\nc\t2\tC'
    records = ['{"text": "a", "output": 1.10%s }', '{"text": "b"%s}']
    for name, layout in [("a.jsonl", "{}\n\n{}\n"), ("a.json", "[\n{},\n{}\n]")]:
        text, added = layout.format(*records), (', "output_2": "A"', ', "output_2": "B"')
        assert run(name, text % ("", ""), inputs_column="text") == text % added

    book = openpyxl.Workbook()
    for row in [["A title"], ["id", "text"], [1, "a"], ["=A3+1", "b"]]:
        book.active.append(row)
    book.save(tmp_path / "book")
    run("a.xlsx", (tmp_path / "book").read_bytes(), rewriting("={}".format), inputs_column="text")
    sheet = openpyxl.load_workbook(tmp_path / "out.a.xlsx").active
    assert list(sheet.values)[1:] == [
        ("id", "text", "output"),
        (1, "a", "=a"),
        ("=A3+1", "b", "=b"),
    ]
    assert (sheet["A4"].data_type, sheet["C4"].data_type) == ("f", "s")

    pyarrow.parquet.write_table(pyarrow.table({"text": ["a", None]}), tmp_path / "records")
    run("a.parquet", (tmp_path / "records").read_bytes(), inputs_column="text")
    assert pyarrow.parquet.read_table(tmp_path / "out.a.parquet")["output"].to_pylist() == [
        "A",
        None,
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgid "open\nmsgstr ""\n', "line 4: broken PO"),
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgstr "b"\n', "line 4: broken PO"),
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgid "b"\n', "line 4: broken PO"),
        ("a.xlf", "<xliff>\n<file></xliff>", "line 2: broken XML"),
        ("a.xlf", "<tmx/>", "not XLIFF"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\na", "line 2: broken timing"),
        ("a.srt", "only text", "no cue"),
        ("a.vtt", "00:01.000 --> 00:02.000\na", "WEBVTT"),
        ("a.json", '{"a": "b",\n}', "line 2: broken JSON"),
        ("a.md", b"a\n\xe9", "line 2: not valid utf-8"),
        ("a.txt", "a", "--file_format"),
        ("a.csv", "a,b", "--inputs_column"),
    ],
)
def test_a_broken_file_gets_its_line_and_no_output(run, tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        run(name, content)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_flagged_texts_are_named_by_their_lines(run, caplog):
    run("a.md", "fine\n\n\npay 5\n", rewriting(lambda text: text.replace("5", "6")))
    assert "line 4: flagged as number_changed." in caplog.text


def real_files(reference, pattern):
    paths = [x for x in (reference / "data").glob(pattern) if "LICENSE" not in x.name]
    assert paths
    return [(x.stem, gzip.decompress(x.read_bytes())) for x in paths]


def test_real_documents_pass_unchanged_through_a_model_that_copies(run, reference):
    for name, content in real_files(reference, "documents/*/*.gz"):
        found = run(name, content, rewriting(str)).encode()
        if name.endswith(("xlf", "xliff")):
            given, root = etree.fromstring(content), etree.fromstring(found)
            for target in root.findall(".//{*}target[@state-qualifier]"):
                assert "".join(target.itertext()) == "".join(target.getprevious().itertext())
                target.getprevious().tail = target.tail
                target.getparent().remove(target)
            assert etree.tostring(root) == etree.tostring(given), name
        else:
            assert found == content, name


def test_real_pages_keep_their_elements_when_all_their_words_move(run, reference):
    def elements(page):
        tags = bs4.BeautifulSoup(page, "html.parser").find_all()
        return sorted(
            (x.name, x.parent.name, x.get("href", ""), x.name == "code" and x.text) for x in tags
        )

    model = rewriting(lambda text: " ".join(re.findall(r"\w+", text.upper())[::-1]))
    for name, content in real_files(reference, "documents/python-markdown/*.gz"):
        render = MarkdownIt().render if name.endswith(".md") else str
        found = run(name, content, model)
        assert elements(render(found)) == elements(render(content.decode())), name
        assert "Markdown offers" not in found


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_real_catalogues_pass_msgfmt_whatever_the_model_writes(run, reference, tmp_path):
    model = rewriting(lambda text: " ".join([*text.split()[::-2], "5 % {0} %d X1"]))
    for name, content in real_files(reference, "l10n-en-de/po/*.gz"):
        catalogue = polib.pofile(content.decode())
        for entry in catalogue:
            entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
        filled = polib.pofile(run(name, str(catalogue), model))
        assert len(filled.fuzzy_entries()) == len(catalogue)
        for entry in filled:
            entry.flags.remove("fuzzy")
        filled.save(tmp_path / "plain.po")
        subprocess.run(["msgfmt", "--check-format", "plain.po"], cwd=tmp_path, check=True)
