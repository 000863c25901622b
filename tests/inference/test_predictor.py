"""What the predictor does on text: sentence splitting, truncation and warnings."""

import numpy as np
import pytest
from fastapi.testclient import TestClient

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.inference import sentences
from t2t_lite.inference.files import decode_file
from t2t_lite.serving.batcher import Batcher, Job
from t2t_lite.serving.server import create_app
from tests import corpus
from tests.inference.echo import SENTENCES, echo
from tests.support import ROOT, read_jsonl

TWO = "A woman is reading a book. A child is sleeping."
FIRST = "A WOMAN IS READING A BOOK."
RELEASED = ROOT / "tests/released/format-1"


def test_a_model_of_single_sentences_splits_by_default(caplog):
    assert echo().decode([TWO, "", "One."]) == [TWO.upper(), "", "ONE."]
    assert echo().decode([TWO], split_sentences="off") == [FIRST]
    assert not caplog.text


@pytest.mark.parametrize("change", [{"single_sentences": False}, {"summaries": True}])
def test_a_model_of_paragraphs_or_summaries_splits_only_on_request(change, caplog):
    model = echo(SENTENCES | change)
    assert model.decode([TWO]) == [FIRST]
    assert model.decode([TWO], split_sentences="en") == [TWO.upper()]
    assert not caplog.text


def test_a_classifier_and_a_language_model_are_never_split(caplog):
    model = echo(kind="language")
    model.decode([TWO], split_sentences="off")
    model.decode([TWO])
    assert model.predictor.engine.seen == [TWO, TWO]
    classifier = t2t_lite.load(RELEASED / "classes/model")
    classifier.predictor.problem.corpus = SENTENCES
    assert classifier.decode(["one two. three four."])[0] in ("short", "long")
    assert not caplog.text


def test_a_model_without_the_record_warns_until_it_is_told(caplog):
    model = echo({})
    assert model.decode(["One.", TWO]) == ["ONE.", FIRST]
    assert "line 2: it may hold several sentences" in caplog.text
    caplog.clear()
    assert model.decode([TWO], split_sentences="off") == [FIRST]
    assert model.decode([TWO], split_sentences="en") == [TWO.upper()]
    assert not caplog.text


@pytest.mark.parametrize(
    "line",
    [
        "Er kam am 3. Mai heim.",
        "Er sitzt bzw. steht dort.",
        "Он жил в г. Москва.",
        "Done. :)",
        "Es war das 165. Fest.",
        "Dort stehen ungef. 50 Leute.",
        "Open the page?Id is set.",
        "Bueno, mmm..., Ana vino.",
        'He said: "A woman reads. A child sleeps."',
        "Who is he ? are you sure ?",
        "「彼は来た。私は行く。」",
        "ខ្ញុំទៅផ្ទះ។ គាត់មកវិញ។",
    ],
)
def test_a_doubtful_boundary_is_warned_of_and_not_used(line, caplog):
    model = echo()
    model.decode([f"Eins zwei.  {line}"])
    assert model.predictor.engine.seen == ["Eins zwei.", line]
    assert "line 1: it may hold several sentences" in caplog.text


@pytest.mark.parametrize(
    ("language", "parts"),
    [
        ("en", ["Dr. Lee paid $3.50.", "Why?"]),
        ("zh", ["他来了。", "你呢？"]),
        ("en", ["no stop"]),
        ("de", ["Er kam am 3. Mai.", "Warum?"]),
        ("auto", ["他来了。", "你呢？"]),
        ("auto", ["वह आया।", "तुम कहाँ हो?"]),
        ("auto", ["هل أتى؟", "نعم أتى."]),
        ("auto", ["Dr. Lee asked.", '"Why?" he said.', "It was in 2010.", "Go!"]),
        ("auto", ["all in lower case .", "as in tokenized text ."]),
    ],
)
def test_sentences_are_found_and_joined_again(language, parts):
    assert sentences.split(sentences.join(parts), language) == (parts, False)


@pytest.mark.parametrize(
    ("parts", "joined"),
    [
        (["彼は来た。", "本当？"], "彼は来た。本当？"),
        (["彼 は 来 た 。", "本当 ？"], "彼 は 来 た 。 本当 ？"),
        (["他说：“她问‘好吗？’”", "「好」", "走吧。"], "他说：“她问‘好吗？’”「好」走吧。"),
        (["“Yes.” ", " ", " No."], "“Yes.” No."),
    ],
)
def test_outputs_are_joined_as_their_own_text_is_spaced(parts, joined):
    assert sentences.join(parts) == joined


def test_a_panic_in_a_library_fails_one_request_and_not_the_server():
    class PanicException(BaseException):
        pass

    def panic(_):
        raise PanicException

    with (batcher := Batcher(2, lambda _: None)):
        futures = [batcher.submit(Job(run, ["a"])) for run in (panic, list)]
    assert isinstance(futures[0].exception(0), PanicException)
    assert futures[1].result(0) == ["a"]


def test_each_of_the_n_best_has_every_sentence():
    [outputs] = echo().search(["One. Two."], n_best=2)
    assert [output[:2] for output in outputs] == [("ONE. TWO.", -2), ("ONE.! TWO.!", -4)]


def test_a_line_with_a_prefix_is_not_split_and_says_so(caplog):
    assert echo().decode([TWO, TWO], prefixes=[">", ""]) == [f">{FIRST}", TWO.upper()]
    assert "line 1: it may hold several sentences" in caplog.text


def test_each_task_of_a_mixture_has_its_own_default():
    tasks = {"translate": SENTENCES, "shorten": SENTENCES | {"summaries": True}}
    model = echo(SENTENCES | {"summaries": True, "tasks": tasks})
    problem = model.predictor.problem
    problem.tasks = {name: {"prefix": f"{name}: "} for name in tasks}
    for name in tasks:
        problem.prefix["inputs"] = f"{name}: "
        model.decode(["One. Two."])
    assert model.predictor.engine.seen == [
        "translate: One.",
        "translate: Two.",
        "shorten: One. Two.",
    ]


def test_unseen_characters_are_named_with_their_line(caplog):
    model = echo(SENTENCES | {"characters": " abc"})
    model.decode(["a cab", "a 猫 😀猫", "\u200ba"])
    model.score(["d"], ["a"])
    assert [record.message.removesuffix(". Check the output.") for record in caplog.records] == [
        "line 2: training never saw the characters '猫' '😀'",
        "line 3: training never saw the characters '\\u200b'",
        "line 1: training never saw the characters 'd'",
    ]


@pytest.mark.parametrize("name", ["translation", "experts"])
def test_without_the_record_the_vocabulary_tells_unseen_characters(name):
    codec = t2t_lite.load(RELEASED / name / "model").predictor.codec
    assert codec.check_source("one two three four five") == []
    assert "characters '猫'." in codec.check_source("one 猫 two")[0]


def test_a_trained_model_splits_and_warns_by_datagens_record(model, caplog):
    _, both, _ = model.decode(["one", "one two. three four.", "猫"])
    assert "line 3: training never saw the characters '猫'" in caplog.text
    assert both == " ".join(model.decode(["one two.", "three four."]))


def test_a_long_prompt_loses_its_start_and_a_long_input_its_end(caplog):
    [[output]] = echo(kind="language").search(["abcdefgh"], max_input_size=3)
    assert (output.text, output.is_truncated) == ("FGH", True)
    assert "line 1: the prompt is truncated to its last 3 tokens" in caplog.text
    assert echo().decode(["abcdefgh"], max_input_size=3) == ["AB"]


@pytest.mark.parametrize(
    ("record", "kind", "warnings"),
    [({}, "text", 1), ({"empty_targets": True}, "text", 0), ({}, "language", 0)],
)
def test_an_empty_output_is_warned_of_unless_it_may_be_right(record, kind, warnings, caplog):
    assert echo(record, kind).decode(["a", "--", ""]) == ["A", "", ""]
    assert caplog.text.count("line 2: the output is empty") == len(caplog.records) == warnings


def test_the_decoder_python_and_the_server_give_the_same_warnings(tmp_path, caplog):
    model, lines = echo({"characters": " -.Aabcdeghiklmnoprsw"}), ["--", "a", TWO, "猫"]
    model.decode(lines)
    logged = [record.message for record in caplog.records]
    caplog.clear()
    decode_file(model, corpus.write(tmp_path / "in", lines), tmp_path / "out", as_json=True)
    assert [record.message for record in caplog.records] == logged
    in_file = [record.get("warnings", []) for record in read_jsonl(tmp_path / "out")]
    assert [f"line {n}: {x}" for n, own in enumerate(in_file, 1) for x in own] == logged
    assert list(map(len, in_file)) == [1, 0, 1, 1]
    caplog.clear()
    with TestClient(create_app(model)) as client:
        assert client.post("/v1/decode", json={"inputs": lines}).json()["warnings"] == in_file
    assert "猫" not in caplog.text


def test_the_servers_attention_says_when_it_truncates():
    model = echo()
    model.predictor.engine.attend = lambda x: np.ones([1, 1, len(x["targets"]), len(x["inputs"])])
    with TestClient(create_app(model)) as client:
        answer = client.post("/v1/attention", json={"input": "a" * 300, "output": "A"}).json()
    assert answer["warnings"][0].startswith("the input is truncated to 256 tokens")


def test_search_takes_settings_by_name_as_decode_advises():
    with pytest.raises(UserError, match="Call search"):
        echo().decode(["a"], n_best=3)
    assert [output.text for output in echo().search(["a"], n_best=3)[0]] == ["A", "A!", "A!!"]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: model.decode(["a", None]), r"lines\[1\] is None"),
        (lambda model: model.decode(["a"], prefixes=[float("nan")]), r"prefixes\[0\] is nan"),
        (lambda model: model.score([b"a"], ["a"]), r"inputs\[0\] is b'a'"),
        (lambda model: model.score(["a"], [3]), r"targets\[0\] is 3"),
        (lambda model: model.decode(None), "list of lines"),
        (lambda model: model.decode(["a", "\ud800"]), "Line 2"),
        (lambda model: model.decode(["a"], beams=2), "beam_size"),
        (lambda model: model.search(["a"], 3), "n_best=3"),
        (lambda _: t2t_lite.load("first", ensemble_with="second"), r"\['second'\]"),
    ],
)
def test_a_wrong_argument_is_named(misuse, message):
    with pytest.raises(UserError, match=message):
        misuse(echo())
