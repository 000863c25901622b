import csv
import gzip
import io
import json

import pytest

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.errors import UserError

PAIRS = [("Hi, you", "Hallo"), ("1.10", "Tschüs")]
FORMS = {
    "bare.tsv": "Hi, you\tHallo\n1.10\tTschüs\n",
    "header.tsv": "Source \tTARGET\nHi, you\tHallo\n1.10\tTschüs\n",
    "swapped.txt": "id\ttargets\tinputs\n1\tHallo\tHi, you\n2\tTschüs\t1.10\n",
    "quoted.csv": 'inputs,targets\r\n"Hi, you",Hallo\r\n1.10,"Tschüs"\r\n',
    "excel.csv": "\ufeffsep=;\ninputs;targets;\nHi, you;Hallo;\n1.10;Tschüs;\n",
    "spaced.csv": 'Inputs, Targets\n"Hi, you", Hallo\n1.10, Tschüs\n',
    "half named.tsv": "src\tKlingon\nHi, you\tHallo\n1.10\tTschüs\n",
    "book.xlsx.txt": "Hi, you\tHallo\n1.10\tTschüs\n",
    "pipes.txt": "source|target\nHi, you|Hallo\n1.10|Tschüs\n",
    "mac.tsv": "English\tGerman\rHi, you\tHallo\r1.10\tTschüs\r",
    "excel.txt": 'en\tde\r\n"Hi, you"\tHallo\r\n1.10\tTschüs\r\n',
    "semicolons.tsv": "inputs;targets\nHi, you;Hallo\n1.10;Tschüs\n",
    "array.json": '[{"inputs": "Hi, you", "targets": "Hallo"},\n'
    ' {"targets": "Tschüs", "inputs": 1.10}]',
    "array": '[\n\t{\n\t\t"en": "Hi, you", "de": "Hallo"\n\t},\n{"en": "1.10", "de": "Tschüs"}]',
    "nested.json": '{"translation": {"en": "Hi, you", "de": "Hallo"}}\n'
    '{"translation": {"de": "Tschüs", "en": "1.10"}}',
    "rows.jsonl": '{"inputs": "Hi, you", "targets": "Hallo"}\n'
    '{"targets": "Tschüs", "inputs": 1.10}',
}


@pytest.fixture
def read(tmp_path):
    def read(name, text, *columns, **options):
        content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
        (tmp_path / name).write_bytes(content)
        rows = TableFile(tmp_path / name, *columns, **options)
        return [row if isinstance(row, Dropped) else row[1:3] for row in rows]

    return read


@pytest.mark.parametrize("ending", ["", ".gz"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(read, name, ending):
    assert read(name + ending, FORMS[name]) == PAIRS


def test_a_tsv_sentence_may_open_with_a_quotation_mark(read):
    assert read("a.tsv", '"Go\tGeh\nnow"\tjetzt\n') == [('"Go', "Geh"), ('now"', "jetzt")]


def test_a_tsv_from_a_spreadsheet_loses_only_the_quotes_that_it_added(read):
    assert read("a.tsv", '"Go."\t"ein ""Tor"""\nb\ty\n') == [('"Go."', 'ein "Tor"'), ("b", "y")]
    assert read("a.tsv", '"inputs"\t"targets"\n"a"\t"x"\n') == [("a", "x")]


def test_columns_go_by_name_or_number(read):
    assert read("a.csv", "id,en,de\n1,a,x\n", "de", "EN") == [("x", "a")]
    assert read("a.tsv", "1\ta\tx\n", "3", "2") == [("x", "a")]
    assert read("a.jsonl", '{"id": 1, "en": "a", "de": "x"}', "de", "en") == [("x", "a")]


def test_a_row_that_holds_a_columns_number_is_no_header(read):
    text = "1\ta\n2\tb\n3\tc\n"
    assert read("a.tsv", text, None, "2") == [("a", "a"), ("b", "b"), ("c", "c")]
    assert read("a.tsv", "7\t8\n2\t1\n", "1", "2") == [("7", "8"), ("2", "1")]
    with pytest.raises(UserError, match="Cannot find"):
        read("a.tsv", text, None, "3")
    assert read("a.csv", "id,2019,2020\n1,a,x\n", "2020", "2019") == [("x", "a")]
    assert read("a.csv", "0,1\na,x\n", "0", "1") == [("a", "x")]


def test_each_bad_row_is_dropped_with_its_line(read):
    rows = read("a.tsv", "Title\ninputs\ttargets\na\tx\nb\n\nc\t \nd\te\tf\n")
    reasons = {"above_header": 1, "missing_column": 4, "extra_column": 7}
    assert rows.pop(1) == ("a", "x")
    assert set(rows) == {Dropped(*r) for r in [*reasons.items(), ("empty", 5), ("empty", 6)]}


@pytest.mark.parametrize("end", ["", ","])
def test_a_stray_separator_is_noticed_before_an_empty_last_column(read, end):
    rows = ["a,x,", "Hello, world,Hallo Welt,", "b,y,good", "c,z,,"]
    found = read("a.csv", "source,target,note\n" + "".join(f"{row}{end}\n" for row in rows))
    assert found == [("a", "x"), Dropped("extra_column", 3), ("b", "y"), ("c", "z")]


def test_what_a_spreadsheet_adds_is_dropped_with_its_line(read):
    rows = read("a.csv", "inputs,targets\na,#N/A\ninputs,targets\nb,y\nTotal,2\n")
    reasons = [Dropped("spreadsheet_error", 2), Dropped("repeated_header", 3)]
    assert rows == [*reasons, ("b", "y"), Dropped("total_row", 5)]


def test_a_cell_of_a_tsv_may_span_lines(read):
    assert read("a.tsv", 'a\tx\n"b\nc"\ty\nd\tz\n') == [("a", "x"), ("b\nc", "y"), ("d", "z")]


def test_each_bad_json_row_is_dropped_with_its_line(read):
    text = '{"inputs":"a","targets":"x"}\n{"inputs":\n{"inputs":"b"}\n{"inputs":[],"targets":"y"}'
    reasons = [Dropped("invalid_json", 2), Dropped("missing_column", 3), Dropped("not_text", 4)]
    assert read("a.jsonl", text) == [("a", "x"), *reasons]


def test_a_csv_field_may_span_lines(read):
    assert read("a.csv", '"a\nb",x\n,y\n') == [("a\nb", "x"), Dropped("empty", 3)]


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("a.csv", 'a,x\n"open,y\nb,z\n', "line 2: broken CSV"),
        ("a.tsv", "a\tb\tc\n", "--inputs_column"),
        ("a.csv", "id,target\n1,x\n", "--inputs_column"),
        ("a.tsv", "a\nb\n", "only one column"),
        ("a.json", '[{"inputs": "a", "targets": "b"}', "broken JSON"),
        ("a.json", '{\n "data": []\n}', "over several lines"),
        ("a.jsonl", "a\tb\n", "no record.*--file_format"),
        ("a.csv", "<!DOCTYPE html>\n<p>Sign in, please", "HTML"),
        ("a.csv", "%PDF-1.7", "formatted document"),
    ],
)
def test_an_unclear_table_is_refused(read, name, text, advice):
    with pytest.raises(UserError, match=advice):
        read(name, text)


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "words", [("output", "input"), ("input", "output"), ("answer", "question")]
)
@pytest.mark.parametrize("spacing", ["\n", "\n\n"])
def test_a_row_below_data_is_no_header(read, words, spacing):
    rows = [("hot", "cold"), words, ("up", "down")]
    found = read("a.tsv", tsv(rows).replace("\n", spacing))
    assert [row for row in found if not isinstance(row, Dropped)] == rows


@pytest.mark.parametrize(
    ("start", "columns"),
    [
        ("Exported\t2024\ninputs\ttargets\n", ()),
        ("Exported\t2024\n\nsource\ttarget\n", ()),
        ("Exported\t2024\nword\topposite\n", ("word", "opposite")),
    ],
)
def test_a_header_below_a_preamble_is_found_where_it_is_unmistakable(read, start, columns):
    found = read("a.tsv", f"{start}up\tdown\n", *columns)
    assert Dropped("above_header", 1) in found
    assert [row for row in found if not isinstance(row, Dropped)] == [("up", "down")]


def test_the_header_option_overrules_the_first_row(read):
    rows = [("output", "input"), ("up", "down")]
    assert read("a.tsv", tsv(rows), header="no") == rows
    assert read("a.tsv", "target\tZiel\n", header="no") == [("target", "Ziel")]
    assert read("a.tsv", "word\topposite\nup\tdown\n", header="yes") == [("up", "down")]
    assert read("a.tsv", "a\tb\tc\n1\tup\tdown\n", "2", "3", header="yes") == [("up", "down")]


def test_a_csv_file_is_split_at_the_comma_where_that_fits(read):
    pairs = [("int x;", "declare x"), ("a | b;", "combine"), ("int y;", "declare y")]
    assert read("a.csv", "".join(f"{a},{b}\n" for a, b in pairs)) == pairs
    assert read("a.csv", "Hi, you;Hallo\nyes;ja\n") == [("Hi, you", "Hallo"), ("yes", "ja")]
    assert read("a.csv", "text;score\n" + "good;0,5\n" * 50) == [("good", "0,5")] * 50


@pytest.mark.parametrize(
    ("name", "text", "options", "pair"),
    [
        ("a.csv", "a,b;c\n", {"delimiter": ";"}, ("a,b", "c")),
        ("a.csv", "a,b\tc\n", {"delimiter": "tab"}, ("a,b", "c")),
        ("a.csv", "sep=,\na,b\tc\n", {"delimiter": r"\t"}, ("a,b", "c")),
        ("a.txt", '"a | b ||| c\n', {"delimiter": "|||"}, ('"a | b', "c")),
        ("a.csv", '"a,b\tc\n', {"file_format": "tsv"}, ('"a,b', "c")),
        ("a.tsv", "a\tb,c\n", {"file_format": "csv"}, ("a\tb", "c")),
        ("a.json", '{"a": 1}\tb\n', {"file_format": "tsv"}, ('{"a": 1}', "b")),
        ("a.csv", '{"inputs": "a", "targets": "b"}', {"file_format": "jsonl"}, ("a", "b")),
    ],
)
def test_an_option_beats_the_extension(read, name, text, options, pair):
    assert read(name, text, **options) == [pair]


@pytest.mark.parametrize("options", [{"delimiter": ","}, {"header": "no"}, {"sheet": "A"}])
def test_an_option_that_the_format_lacks_is_refused(read, options):
    with pytest.raises(UserError, match=f"--{next(iter(options))} has no meaning.*JSON"):
        read("a.jsonl", '{"inputs": "a", "targets": "b"}', **options)


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
@pytest.mark.parametrize("start", ['[{"a": 1}]', "<html>", '{"a": "b"}', "<?xml ?>", "%PDF-1.7"])
def test_a_first_input_may_look_like_another_format(read, name, start):
    assert read(name, f"{start}\tx\nb\ty\n") == [(start, "x"), ("b", "y")]


@pytest.mark.parametrize(
    ("header", "inputs"),
    [
        ("text,translation,source", ["source", "text"]),
        ("english,translation,source", ["source", "english"]),
        ("source,sentence,target", ["source", "sentence"]),
        ("question,answer,prompt,completion", ["question", "prompt"]),
    ],
)
def test_a_header_with_two_readings_is_refused_with_both(read, header, inputs):
    with pytest.raises(UserError) as refusal:
        read("a.csv", f"{header}\na,b,c\n")
    assert all(f"--inputs_column={name} --targets_column=" in str(refusal.value) for name in inputs)


@pytest.mark.parametrize(
    "header", ["question,answer,source", "source,target,file", "input,output,label"]
)
def test_names_that_go_together_outweigh_the_others(read, header):
    assert read("a.csv", f"{header}\na,x,wiki\n") == [("a", "x")]


INSTRUCTIONS = [
    {"instruction": "Greet.", "output": "Hi"},
    {"instruction": "Add.", "input": "1 2", "output": "3"},
    {"instruction": "Count.", "input": "", "output": "1 2"},
]


def written_by_csv(rows, delimiter):
    """pandas writes with this module and these defaults."""
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("columns", [(), ("instruction,input", "output")])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_an_instruction_is_joined_with_its_input(read, name, columns):
    keys = list(INSTRUCTIONS[1])
    text = {
        "a.json": json.dumps(INSTRUCTIONS, indent=2),
        "a.jsonl": "\n".join(map(json.dumps, INSTRUCTIONS)),
        "a.csv": written_by_csv([keys, *([x.get(k) for k in keys] for x in INSTRUCTIONS)], ","),
    }
    expected = [("Greet.", "Hi"), ("Add. 1 2", "3"), ("Count.", "1 2")]
    assert read(name, text[name], *columns) == expected


def test_an_input_that_only_a_late_record_has_is_not_lost(read):
    text = "\n".join(map(json.dumps, INSTRUCTIONS[:1] * 1500 + INSTRUCTIONS[1:2]))
    assert read("a.jsonl", text)[-1] == ("Add. 1 2", "3")


def test_columns_are_joined_by_number_and_a_name_may_hold_a_comma(read):
    assert read("a.tsv", "go\twent\tV;PST\n", "1,3", "2") == [("go V;PST", "went")]
    assert read("a.tsv", "a\tb\ta,b\n1\t2\t3\n", "a,b", "b") == [("3", "2")]
    with pytest.raises(UserError, match="Cannot find 'a,c'"):
        read("a.tsv", "a\tb\n1\t2\n", "a,c", "b")


SENTENCES = [("Good morning", "E kaaro"), ("Thank you", "E se")]
WORDS = [("house", "talo"), ("water", "vesi")]


@pytest.mark.parametrize("rows", [SENTENCES, WORDS])
@pytest.mark.parametrize(
    "header",
    [
        "en,yor",
        "English,Yoruba",
        "es,hch",
        "fi,sv",
        "eng_Latn,zul_Latn",
        "中文,Deutsch",
        "text_en,text_fr",
    ],
)
def test_languages_make_a_header(read, header, rows):
    assert read("a.tsv", tsv([header.split(","), *rows])) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [("run", "ran"), ("walk", "walked")],
        [("one", "two"), *SENTENCES],
        [("is", "be"), ("was", "be")],
        [("German", "Deutsch"), *WORDS],
        [("English is hard", "French is harder"), *SENTENCES],
        [("he is", "it is"), *SENTENCES],
    ],
)
def test_words_that_are_language_codes_by_chance_are_data(read, rows):
    assert read("a.tsv", tsv(rows)) == rows


@pytest.mark.parametrize("cell", ["1.\tOpen it.", "1.\tOpen\n2.\tShut\n3.\tGo", 'a\t"b"'])
@pytest.mark.parametrize("has_header", [False, True])
def test_a_tsv_from_pandas_may_have_tabs_in_a_cell(read, cell, has_header):
    rows = [(cell, "x"), ("b", "y"), ("c", cell), ("d", "z")]
    assert read("a.tsv", written_by_csv([("en", "de")] * has_header + rows, "\t")) == rows


@pytest.mark.parametrize("keys", [("inputs", "targets"), ("en", "de")])
@pytest.mark.parametrize("lacking", [0, 1])
def test_a_first_record_that_lacks_a_key_is_dropped(read, keys, lacking):
    records = [{keys[1 - lacking]: "a"}, dict(zip(keys, "by", strict=True))]
    found = read("a.jsonl", "\n".join(map(json.dumps, records)))
    assert found == [Dropped("missing_column", 1), ("b", "y")]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.json"])
def test_one_part_of_a_corpus_may_be_empty(read, name):
    assert read(name, "", "en", "de") == []
    assert read(name, "\n", "en", "de") == [Dropped("empty", 1)]
