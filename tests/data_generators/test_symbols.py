"""Vocabularies of symbols: the units of each side, and what an unusual input is read as."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.encoders import layouts
from t2t_lite.data_generators.encoders.symbol_encoder import SymbolEncoder
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.user_data.base import as_first_release
from t2t_lite.errors import UserError
from tests import corpus
from tests.support import assert_refused, call, read_json, snapshot, succeed

WORDS = corpus.words(200)
KOREAN = [("한글", "한국"), ("가방", "가나"), ("글", "방")]


def nfd(text):
    return unicodedata.normalize("NFD", text)


def encoders(pairs):
    learnt = SymbolEncoder.build_from_samples(
        lambda: [{"inputs": x, "targets": y} for x, y in pairs]
    )
    return learnt.for_side("inputs"), learnt.for_side("targets")


def tokens(encoder, text):
    return encoder.decode_list(encoder.encode(text))


@pytest.mark.parametrize(
    ("pattern", "separator", "expected"),
    [
        ("{word} {tags}", ";", ["k", "a", " N", ";PL"]),
        ("{word}\t{tags}", ",", ["k", "a", "\tN", ",PL"]),
        ("{tags} {word}", ";", ["N;", "PL ", "k", "a"]),
        ("{word} {tags}", " ", ["k", "a", " N", " PL"]),
        ("{tags} {word}", " ", ["N ", "PL ", "k", "a"]),
        ("{word}+{tags}", "+", ["k", "a", "+N", "+PL"]),
        ("{word}<{tags}>", "><", ["k", "a", "<N>", "<PL>"]),
    ],
)
def test_tags_are_units_wherever_they_stand_and_on_either_side(pattern, separator, expected):
    def written(text):
        word, tags = text.split()
        return pattern.format(word=word, tags=tags.replace(";", separator))

    pairs = [(written(x), y) for x, y in corpus.inflections(100)]
    text = written("ka N;PL")
    for encoder in (encoders(pairs)[0], encoders([pair[::-1] for pair in pairs])[1]):
        assert tokens(encoder, text) == expected
        assert (
            encoder.decode_list(encoder.tag_ids) != []
            and encoder.decode(encoder.encode(text)) == text
        )


def test_a_lemma_of_two_words_keeps_its_space():
    inputs, _ = encoders([*corpus.inflections(100), ("ka mi N;SG", "ka mi")])
    assert tokens(inputs, "li pa N;PL") == [*"li pa", " N", ";PL"]


def test_spaced_phones_are_units_and_the_other_side_keeps_characters():
    inputs, targets = encoders(corpus.pronunciations(100))
    assert tokens(inputs, "sika") == [*"sika"] and tokens(targets, "SH I K") == ["SH", "I", "K"]
    assert targets.decode(targets.encode("SH ZH NG I")) == "SH ZH NG I"


@pytest.mark.parametrize(
    "texts",
    [
        [f"{a} {b}" for a, b in zip(WORDS, WORDS[::-1], strict=True)],
        [f"{word} {('Smith', 'Jones')[n % 2]}" for n, word in enumerate(WORDS)],
        [text for text in corpus.sentences(200) if " " in text],
        [f"{('Kim', 'Lee')[n % 2]} {word}" for n, word in enumerate(WORDS)],
        [f"{word}+{10 + n % 9}" for n, word in enumerate(WORDS)],
    ],
    ids=["phrases", "names that are copied", "few distinct words", "surnames", "numbers"],
)
def test_ordinary_words_are_not_taken_for_tags_or_phones(texts):
    assert layouts.detect(texts, ["other"] * len(texts)) == layouts.CHARACTERS


def test_lemmas_that_recur_are_not_the_tags():
    texts = [f"{tag} {word}" for word in WORDS[:20] for tag in ("PST", "PRS", "FUT")]
    assert layouts.detect(texts, ["other"] * len(texts)) == "tags_first"


def test_tags_stay_in_order_where_that_carries_meaning():
    tags = "V;NOM(1,SG);ACC(3,PL)", "V;NOM(1,PL);ACC(3,SG)"
    inputs, _ = encoders([(f"{word} {tags[n % 2]}", word) for n, word in enumerate(WORDS)])
    assert inputs.tag_ids and not inputs.unordered_tag_ids
    assert encoders(corpus.inflections(100))[0].unordered_tag_ids


def test_a_reversed_problem_adapts_its_inputs_and_not_its_targets(tmp_path):
    file = corpus.table(tmp_path / "pairs.tsv", corpus.pronunciations(60))
    datagen.generate(corpus.TextFiles(corpus.TableFile(file)), tmp_path)
    sides = StoredData(tmp_path, "text_files_rev").problem_hparams().vocabulary
    assert tokens(sides["inputs"], "k a") == ["K", "A"]
    assert sides["targets"].decode(sides["targets"].encode("KA")) == "KA"


def test_added_symbols_keep_the_old_ids_and_bring_their_case():
    old, _ = encoders([("paris", "paris")])
    new = old.extended([{"inputs": "Pisa", "targets": "Pisa"}], 9)
    assert new.encode("paris") == old.encode("paris")
    assert tokens(new, "Paris") == [*"Paris"] and not new.for_side("targets").unseen("Pisa")


def test_hangul_is_split_into_letters_so_that_a_new_syllable_is_known():
    inputs, targets = encoders(KOREAN)
    assert tokens(inputs, "한글") == list(nfd("한글"))
    assert not inputs.unseen("간") and set(targets.encode("간")) <= set(targets.own_ids)
    assert inputs.encode(nfd("한글")) == inputs.encode("한글")


TARGETS = [
    encoders(pairs)[1]
    for pairs in (
        KOREAN,
        [(x, nfd(y)) for x, y in KOREAN],
        [pair[::-1] for pair in corpus.inflections(100)],
    )
]


@given(st.text() | st.text("한글가ㄱ각 ka;NPL" + nfd("한글각")))
def test_any_target_is_encoded_without_loss(text):
    assert [encoder.decode(encoder.encode(text)) for encoder in TARGETS] == [text] * len(TARGETS)


@given(st.lists(st.integers(-2, 90)))
def test_any_ids_decode(ids):
    assert all(encoder.decode(ids).encode() is not None for encoder in TARGETS)


@pytest.mark.parametrize(
    ("trained", "typed", "read"),
    [
        (["paris", "été"], "PARIS", "paris"),
        (["paris", "été"], "Paris", "paris"),
        (["paris", "été"], nfd("ÉTÉ"), "été"),
        ([nfd("été")], "été", nfd("été")),
        (["PARIS", "LYON"], "paris", "PARIS"),
        (["Haus", "Hase", "sah"], "HAUS", "Haus"),
        (["Anna Smith"], "ANNA SMITH", "Anna Smith"),
        (["Haus", "Hase", "sah"], "haus", "haus"),
        (["Haus", "Hase", "sah"], "Öl", "Öl"),
        ([*WORDS, "USA"], "USA", "USA"),
        ([*WORDS, "USA"], "SAKU", "saku"),
    ],
)
def test_an_input_is_read_in_the_case_and_form_of_training(trained, typed, read):
    inputs, targets = encoders([(word, word) for word in trained])
    assert inputs.decode(inputs.encode(typed)) == read
    assert targets.decode(targets.encode(typed)) == typed


def test_tags_keep_their_case_and_an_unknown_one_is_named():
    inputs, _ = encoders(corpus.inflections(100))
    assert tokens(inputs, "KA N;PL") == ["k", "a", " N", ";PL"]
    assert inputs.unseen("kø N;DU") == ["ø", ";DU"]


def test_a_damaged_vocabulary_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a vocabulary of symbols"):
        SymbolEncoder(corpus.write(tmp_path / "vocab", ['{"sides": 3}']))


@pytest.mark.parametrize(
    ("pairs", "flags", "expected"),
    [
        (corpus.inflections(100), {}, "symbols"),
        (corpus.pronunciations(100), {}, "symbols"),
        (corpus.pronunciations(100), {"approx_vocab_size": 300}, "sentencepiece"),
        (corpus.pronunciations(100), {"vocab_type": "character"}, "bytes"),
        ([(x, corpus.translate(x)) for x in corpus.sentences(100)], {}, "sentencepiece"),
        ([(x, x) for x in corpus.sentences(100)], {"vocab_type": "symbol"}, "symbols"),
        ([(f"{x}狗在睡觉。", f"The dog {x} is asleep.") for x in WORDS], {}, "sentencepiece"),
    ],
)
def test_words_get_symbols_unless_a_flag_says_otherwise(pairs, flags, expected, tmp_path):
    file = corpus.table(tmp_path / "pairs.tsv", pairs)
    said = succeed(
        call("datagen", data_dir=tmp_path / "d", train_file=file, targets_type="text", **flags)
    )
    described = read_json(tmp_path / "d/datagen.json")["vocabulary"]
    assert {entry["type"] for entry in described.values()} == {expected}
    assert ("The units of the inputs are" in said.err) == (expected == "symbols")


def test_a_vocabulary_of_symbols_has_no_size_to_set(tmp_path):
    file = corpus.table(tmp_path / "pairs.tsv", corpus.inflections(30))
    flags = {"train_file": file, "vocab_type": "symbol", "approx_vocab_size": 300}
    assert_refused(call("datagen", data_dir=tmp_path / "d", **flags), "--approx_vocab_size")


def test_the_corpus_tags_of_several_lexicons_are_tags(tmp_path):
    files = [corpus.table(tmp_path / f"{n}.tsv", corpus.pronunciations(60, n)) for n in range(2)]
    flags = {"train_file": ",".join(map(str, files)), "corpus_tags": "<fr>,<nl>"}
    succeed(call("datagen", data_dir=tmp_path / "d", **flags))
    problem = StoredData(tmp_path / "d").problem_hparams()
    inputs = problem.vocabulary["inputs"]
    assert problem.corpus["words"] and inputs.decode(inputs.encode("<nl> ka")) == "<nl> ka"
    assert len(set(inputs.encode("<nl> ka")) - set(inputs.tag_ids)) == 2


def test_words_that_the_first_release_gave_subwords_keep_them(tmp_path):
    problem = corpus.TextFiles(
        corpus.TableFile(corpus.table(tmp_path / "t.tsv", corpus.inflections(60)))
    )
    with as_first_release():
        datagen.generate(problem, tmp_path / "d")
    manifest = read_json(tmp_path / "d/datagen.json")
    del manifest["corpus"]
    corpus.write(tmp_path / "d/datagen.json", [json.dumps(manifest)])
    before = snapshot(tmp_path / "d")
    succeed(call("datagen", data_dir=tmp_path / "d", train_file=tmp_path / "t.tsv"))
    assert manifest["vocabulary"]["inputs"]["type"] == "sentencepiece"
    assert snapshot(tmp_path / "d") == before
