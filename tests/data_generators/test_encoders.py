"""Properties of the encoders. `test_recorded_text.py` compares them with T2T's."""

import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from t2t_lite.data_generators import datagen, tokenizer
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.subwords.segmentation import Segmenter
from t2t_lite.data_generators.text_encoder import (
    EOS_ID,
    ByteTextEncoder,
    ClassLabelEncoder,
    SubwordTextEncoder,
)
from tests import corpus

HARD = "می\u200cخواهم ทำ x²  two  spaces 🦑 ▁ ▁▁a <EOS> <pad> <0x41> \\u_ \\12; \t\u2028\x85\v\f\r "
RUNS = st.builds(lambda n, end: "a" * n + end, st.integers(1, 40), st.text("ab", max_size=2))


@pytest.fixture(scope="module", params=[SubwordTextEncoder, SentencePieceEncoder])
def learnt(request):
    lines = [*corpus.sentences(200), "a\u2028b \u2029 \x85 \v \f c\rd ' \" <EOS>"]
    return request.param.build_from_generator(lines, 320)


@given(st.text())
def test_the_tokenizer_round_trips(text):
    assert tokenizer.decode(tokenizer.encode(text)) == text


@given(st.text("ab, _"))
def test_chunks_have_the_tokens_of_their_text(text):
    tokens = [t for chunk in tokenizer.split_at_spaces(text) for t in tokenizer.encode(chunk)]
    assert tokens == tokenizer.encode(text)


def test_the_tokenizer_leaves_out_lone_spaces_between_words():
    assert tokenizer.encode(" Hi there,  x_1") == [" ", "Hi", "there", ",  ", "x", "_", "1"]


@given(st.text())
def test_bytes_round_trip(text):
    assert ByteTextEncoder().decode(ByteTextEncoder().encode(text)) == text


@given(text=st.text() | st.text(HARD))
@example(text=HARD)
def test_learnt_vocabularies_lose_no_text(learnt, text):
    assert learnt.decode(learnt.encode(text)) == text


def test_no_text_becomes_padding_or_eos(learnt):
    assert min(learnt.encode(HARD)) > EOS_ID


def test_frequent_words_become_one_piece(learnt):
    assert len(learnt.encode("three four five")) == 3


def test_a_vocabulary_reloads_with_the_same_ids(learnt, tmp_path):
    learnt.store_to_file(tmp_path / "vocab")
    reloaded = type(learnt)(tmp_path / "vocab")
    assert (reloaded.vocab_size, reloaded.encode(HARD)) == (learnt.vocab_size, learnt.encode(HARD))


@pytest.mark.parametrize("vocab_type", ["subword", "sentencepiece"])
def test_a_huge_word_takes_bounded_memory(vocab_type, tmp_path):
    word = "".join(f"{n:x}" for n in range(26_000))
    table = corpus.TableFile(corpus.write(tmp_path / "a.tsv", [f"{word}\ta b"]))
    tracemalloc.start()
    options = {"vocab_type": vocab_type, "approx_vocab_size": 400}
    datagen.generate(corpus.TextFiles(table), tmp_path / "data", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    encoder = StoredData(tmp_path / "data").problem_hparams().vocabulary["inputs"]
    assert encoder.decode(encoder.encode(word)) == word
    assert peak < 30e6


@given(st.lists(RUNS), st.lists(RUNS, min_size=1).map("".join))
def test_segments_are_the_longest_matches(entries, text):
    for piece in Segmenter(entries)(text):
        assert piece == max([text[0], *filter(text.startswith, entries)], key=len)
        text = text.removeprefix(piece)
    assert not text


def test_class_labels_count_from_zero(tmp_path):
    (tmp_path / "labels").write_bytes("no\r\nyes\r\n".encode("utf-8-sig"))
    encoder = ClassLabelEncoder(class_labels_fname=tmp_path / "labels")
    assert (encoder.vocab_size, encoder.encode("no"), encoder.decode([1])) == (2, 0, "yes")
