"""`ProblemHParams.corpus`: what datagen tells the decoder about the training split."""

import json

import pytest

from t2t_lite.data_generators import datagen, text_problems
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.problem_hparams import load_problem, save_problem
from t2t_lite.data_generators.records import corpus_facts
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.span_corruption import SpanCorruptionProblem
from t2t_lite.errors import UserError
from tests import corpus
from tests.support import ROOT, call, read_json, snapshot, succeed

SENTENCE, PARAGRAPH = "The dog sleeps.", "The dog sleeps. The cat does not."
# `test_small_tasks.py` and `test_glossary_and_flags.py` test what these decide.
OF_PAIRS = "words", "overlap", "monotonicity", "length_ratio"


def problem_of(pairs, base=text_problems.Text2TextProblem, was_reversed=False, **settings):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        chosen = pairs if dataset_split == "train" else [("Ωmega. In dev.", "")]
        if base is text_problems.Text2ClassProblem:
            return [{"inputs": x, "label": 0} for x, _ in chosen]
        return [{"targets": y} | ({"inputs": x} if self.has_inputs else {}) for x, y in chosen]

    members = {"vocab_type": "character", "generate_samples": generate_samples, **settings}
    return type("Mine", (corpus.Small, base), members)(was_reversed=was_reversed)


def facts_of(problem, folder, **flags):
    datagen.generate(problem, folder, **flags)
    facts = StoredData(folder, problem).problem_hparams().corpus
    return {name: fact for name, fact in facts.items() if name not in OF_PAIRS}


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ([SENTENCE] * 98 + [PARAGRAPH] * 2, True),
        ([SENTENCE] * 80 + [PARAGRAPH] * 20, False),
        (["a dog on the lawn", "two men at work"], True),
        (["狗在睡觉。", "“猫不睡！”"], True),
        (["狗在睡觉。猫不睡。"], False),
        (["dog", "ice cream", "St. Louis"], False),
        (["D AO G Z", "K AE T S"], False),
        (["laufen V IND PRS 3 SG"], False),
        (["int x = f(y);", "return a.b + 1;"], False),
    ],
)
def test_inputs_are_single_sentences_only_if_they_are_sentences(inputs, expected, tmp_path):
    problem = problem_of([(text, text) for text in inputs])
    assert facts_of(problem, tmp_path)["single_sentences"] is expected


@pytest.mark.parametrize("vocab_type", ["character", "subword", "token"])
def test_a_prefix_does_not_make_a_word_a_sentence(vocab_type, tmp_path):
    flags = {"inputs_prefix": "say this word aloud: ", "vocab_type": vocab_type}
    facts = facts_of(problem_of([("dog", "D AO G")]), tmp_path, **flags)
    assert not facts["single_sentences"]


@pytest.mark.parametrize(
    ("pair", "metrics", "expected"),
    [
        (("The old dog sleeps on the warm floor all day.", "Dog sleeps"), ["bleu"], True),
        ((SENTENCE, "Der Hund schläft."), ["bleu"], False),
        ((SENTENCE, "狗在睡觉。"), ["bleu"], False),  # Few characters, but as many bytes.
        (("कुत्ता सो रहा है।", "The dog sleeps."), ["bleu"], False),  # The other way round.
        ((SENTENCE, "A dog is asleep."), ["rouge_l"], True),
    ],
)
def test_summaries_are_much_shorter_or_scored_by_rouge(pair, metrics, expected, tmp_path):
    problem = problem_of([pair], eval_metrics=lambda self: metrics)
    assert facts_of(problem, tmp_path)["summaries"] is expected


def test_reversing_a_problem_exchanges_the_facts_of_its_sides(tmp_path):
    pairs = [("It is.", "Es ist so, wie es ist. Ja."), ("", "Nichts ist hier. Nein.")]
    assert facts_of(problem_of(pairs), tmp_path) == {
        "single_sentences": True,
        "summaries": False,
        "empty_targets": False,
        "characters": " .Iist",
    }
    assert facts_of(problem_of(pairs, was_reversed=True), tmp_path) == {
        "single_sentences": False,
        "summaries": True,
        "empty_targets": True,
        "characters": " ,.EJNacehinorstw",
    }


def test_one_empty_target_among_thousands_is_found(tmp_path):
    pairs = [("a", "b")] * 2500
    assert facts_of(problem_of([*pairs, ("a", ""), *pairs]), tmp_path)["empty_targets"]


def test_characters_are_those_of_the_kept_training_samples(tmp_path):
    pairs = [("a", "x"), ("b", "x"), ("dev", "x"), ("much too long", "x"), ("🦑", "x")]
    problem = problem_of(pairs, is_generate_per_split=False)  # Every third goes to dev.
    assert facts_of(problem, tmp_path, max_length=6)["characters"] == "ab🦑"


@pytest.mark.parametrize(
    ("base", "single_sentences", "characters"),
    [
        (text_problems.Text2SelfProblem, False, " .DHdeinrtu"),
        (SpanCorruptionProblem, False, " .DHdeinrtu"),
        (text_problems.Text2ClassProblem, True, " .Tdeghlops"),
    ],
)
def test_other_kinds_of_text_problem(base, single_sentences, characters, tmp_path):
    problem = problem_of([(SENTENCE, "Der Hund tritt.")], base, vocab_type="subword", num_classes=2)
    assert facts_of(problem, tmp_path) == {
        "single_sentences": single_sentences,
        "summaries": False,
        "empty_targets": False,
        "characters": characters,
    }


def test_a_problem_that_encodes_its_own_samples_has_no_record_of_characters(tmp_path):
    facts = facts_of("algorithmic_reverse_binary40_test", tmp_path)
    assert facts == {"single_sentences": False, "summaries": False, "empty_targets": False}


def test_a_mixture_has_the_facts_of_each_task_and_the_cautious_ones_of_all(tmp_path):
    class Mixed(MixtureProblem):
        vocab_type = "character"
        tasks = (
            Task(problem_of([(SENTENCE, SENTENCE)]), prefix="Copy it. ", name="copy"),
            Task(problem_of([(PARAGRAPH, "Pets"), (PARAGRAPH, "")]), name="title"),
        )

    facts = facts_of(Mixed(), tmp_path)
    assert facts.pop("tasks") == {
        "copy": {"single_sentences": True, "summaries": False, "empty_targets": False},
        "title": {"single_sentences": False, "summaries": True, "empty_targets": True},
    }
    assert set(facts.pop("characters")) == set(f"Copy it. {PARAGRAPH}")
    assert facts == {"single_sentences": False, "summaries": True, "empty_targets": True}


def test_the_facts_are_printed_on_every_run_and_saved_with_a_model(tmp_path):
    table = corpus.write(tmp_path / "t.tsv", ["It is.\tEs ist."])
    for _ in range(2):
        result = succeed(call("datagen", data_dir=tmp_path / "data", train_file=table))
        assert (
            "the inputs are single sentences; the sides overlap by 25%; no target is empty"
            in result.err
        )
        assert "6 distinct characters" in result.err
    saved = json.loads(
        json.dumps(save_problem(StoredData(tmp_path / "data").problem_hparams(), tmp_path))
    )
    assert load_problem(saved, tmp_path, dict).corpus["characters"] == " .Iist"
    with pytest.raises(UserError, match="damaged"):
        load_problem(saved | {"corpus": {"characters": 5}}, tmp_path, dict)


def test_a_directory_of_the_first_release_has_no_facts():
    assert StoredData(ROOT / "tests/released/format-1/experts/data").problem_hparams().corpus == {}


def test_a_current_directory_without_facts_is_not_rewritten(tmp_path, caplog):
    problem = problem_of([(SENTENCE, SENTENCE)])
    datagen.generate(problem, tmp_path)
    entry = read_json(tmp_path / "datagen.json")
    del entry["corpus"]
    (tmp_path / "datagen.json").write_text(json.dumps(entry))
    before = snapshot(tmp_path)
    with caplog.at_level("INFO", "t2t_lite"):
        assert facts_of(problem, tmp_path) == {}
    assert snapshot(tmp_path) == before
    assert "lacks the corpus facts" in caplog.text


def test_fine_tuning_keeps_the_characters_of_both_corpora_if_both_are_known():
    old, new = ({"summaries": x, "characters": y} for x, y in [(True, "ac"), (False, "bc")])
    assert corpus_facts.merge(new, old) == {"summaries": False, "characters": "abc"}
    assert corpus_facts.merge(new, {}) == {"summaries": False}
    assert corpus_facts.merge({}, old) == {}


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u3000"])
def test_a_wide_space_before_a_stop_is_split_and_kept(space):
    sentences = [f"Voir le plan Bleu{space}.", "Il dort."]
    assert corpus_facts.split_sentences(" ".join(sentences)) == sentences
    assert f"B{space}." in corpus_facts.split_sentences(f"Voir le plan B{space}. Il dort.")[0]


def growing(source, target):
    return [(source + " and more" * n + ".", target + " und mehr" * n + ".") for n in range(30)]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (growing("The file %s is gone", "Die Datei %s fehlt"), True),
        (growing("The file %s is gone", "Die Datei fehlt nun"), False),
        (growing("The file is gone", "Die Datei fehlt"), True),
        (list(zip(*[[x for x, _ in growing("So", "")][::n] for n in (1, -1)], strict=True)), False),
        ([(x, "D AO G " * len(x)) for x, _ in growing("The dog", "")], False),
    ],
    ids=["kept", "lost", "translation", "dialogue", "phones"],
)
def test_a_corpus_keeps_spans_if_its_targets_say_all_of_their_inputs(pairs, expected, tmp_path):
    assert facts_of(problem_of(pairs), tmp_path).get("keeps_spans", False) is expected
