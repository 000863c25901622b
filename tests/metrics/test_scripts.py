"""Scores of text in scripts that have no spaces between words."""

import pytest
import sacrebleu

from t2t_lite.metrics import text
from t2t_lite.metrics.comparison import score_lines
from t2t_lite.metrics.scripts import choose_tokenizer
from t2t_lite.metrics.text import TEXT_METRICS, Decoded

SENTENCES = {
    "chinese": ("今天的天气非常好。", "zh"),
    "chinese_with_names": ("我在 New York 用 Python 写程序。", "zh"),
    "japanese": ("今日はコーヒーを飲みました。", "char"),
    "thai": ("วันนี้อากาศดีมาก", "char"),
    "lao": ("ມື້ນີ້ອາກາດດີຫຼາຍ", "char"),
    "khmer": ("ថ្ងៃនេះអាកាសធាតុល្អណាស់", "char"),
    "burmese": ("ဒီနေ့ရာသီဥတုကောင်းတယ်", "char"),
    "tibetan": ("དེ་རིང་གནམ་གཤིས་ཡག་པོ་འདུག", "char"),
    "korean": ("오늘은 날씨가 정말 아주 좋습니다.", "13a"),
    "english_with_a_quote": ("The word 天气 means weather in Chinese.", "13a"),
}


@pytest.mark.parametrize("language", SENTENCES)
def test_perfect_output_scores_perfectly_and_one_wrong_character_costs_a_little(language):
    sentence, tokenizer = SENTENCES[language]
    assert choose_tokenizer([sentence]) == tokenizer
    perfect = Decoded([""], [sentence], [sentence])
    nearly = Decoded([""], [sentence[1:]], [sentence])
    assert f"tok:{tokenizer}|" in text.signature("bleu", perfect)
    for name in ("bleu", "chrf", "rouge_1", "rouge_2", "rouge_l"):
        assert TEXT_METRICS[name](perfect) == pytest.approx(100)
        assert 50 < TEXT_METRICS[name](nearly) < 100
    for name in ("wer", "cer"):
        assert TEXT_METRICS[name](perfect) == 0 < TEXT_METRICS[name](nearly) <= 25


@pytest.mark.parametrize("tokenize", [None, "char", "13a"])
def test_a_given_tokenizer_wins_over_the_script(tokenize):
    outputs, references = ["我用 Python 写了一个程序。"], ["我用 Python 写了两个程序。"]
    expected = sacrebleu.BLEU(tokenize=tokenize or "zh")
    score = score_lines(outputs, references, tokenize=tokenize)["bleu"]
    assert score.value == expected.corpus_score(outputs, [references]).score
    assert score.value == text.score("bleu", Decoded([""], outputs, references), tokenize)
    assert score.signature == str(expected.get_signature())


def test_error_rates_by_hand():
    def rates(output, reference):
        return [x.value for x in score_lines([output], [reference], ["wer", "cer"]).values()]

    assert rates("a sitting", "a kitten") == [50, 100 * 3 / 8]
    assert rates("我用Java写", "我用Perl写") == [25, pytest.approx(100 * 4 / 7)]
    # References that are segmented keep their words, so a wrong boundary is an error.
    assert rates("今天天气 很 好", "今天 天气 很 好") == [50, pytest.approx(100 / 9)]
