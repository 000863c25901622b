import gzip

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
    "pipes.txt": "source|target\nHi, you|Hallo\n1.10|Tschüs\n",
    "mac.tsv": "English\tGerman\rHi, you\tHallo\r1.10\tTschüs\r",
    "excel.txt": 'en\tde\r\n"Hi, you"\tHallo\r\n1.10\tTschüs\r\n',
    "semicolons.tsv": "inputs;targets\nHi, you;Hallo\n1.10;Tschüs\n",
    "nested.json": '{"translation": {"en": "Hi, you", "de": "Hallo"}}\n'
    '{"translation": {"de": "Tschüs", "en": "1.10"}}',
    "rows.jsonl": '{"inputs": "Hi, you", "targets": "Hallo"}\n'
    '{"targets": "Tschüs", "inputs": 1.10}',
}


@pytest.fixture
def read(tmp_path):
    def read(name, text, *columns):
        content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
        (tmp_path / name).write_bytes(content)
        rows = TableFile(tmp_path / name, *columns)
        return [row if isinstance(row, Dropped) else row[1:3] for row in rows]

    return read


@pytest.mark.parametrize("ending", ["", ".gz"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(read, name, ending):
    assert read(name + ending, FORMS[name]) == PAIRS


def test_a_tsv_sentence_may_open_with_a_quotation_mark(read):
    assert read("a.tsv", '"Go\tGeh\nnow"\tjetzt\n') == [('"Go', "Geh"), ('now"', "jetzt")]


def test_a_tsv_from_a_spreadsheet_loses_only_the_marks_that_it_added(read):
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
        ("a.json", '[{"inputs": "a", "targets": "b"}]', "JSON array"),
        ("a.csv", "<!DOCTYPE html>\n<p>Sign in, please", "HTML"),
        ("a.csv", "%PDF-1.7", "formatted document"),
    ],
)
def test_an_unclear_table_is_refused(read, name, text, advice):
    with pytest.raises(UserError, match=advice):
        read(name, text)
