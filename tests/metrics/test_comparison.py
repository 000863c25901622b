"""The named metrics of `t2t-bleu`, and its test between two systems."""

import pytest
import sacrebleu

from t2t_lite.metrics.comparison import score_lines
from tests import corpus
from tests.support import assert_refused, call, succeed

REFERENCES = corpus.sentences(200)


def test_wer_and_rouge_are_those_worked_out_by_hand():
    names = ["wer", "rouge_1", "rouge_2", "rouge_l"]
    scores = score_lines(["the cat on sat"], ["the cat sat on the mat"], names)
    found = [scores[name].value for name in names]
    # Three edits of six words. All four words match, one of three pairs, and a chain of three.
    assert found == pytest.approx([50, 200 * 4 / 10, 200 * 1 / 8, 200 * 3 / 10])


def test_a_large_difference_is_significant_and_one_by_chance_is_not():
    def spoilt(is_wrong):
        return ["one one" if is_wrong(i) else line for i, line in enumerate(REFERENCES)]

    even, odd = spoilt(lambda i: i % 2 == 0), spoilt(lambda i: i % 2)
    assert score_lines(REFERENCES, REFERENCES, baseline=odd)["chrf"].p_value < 0.01
    assert score_lines(even, REFERENCES, baseline=odd)["chrf"].p_value > 0.05
    assert score_lines(odd, REFERENCES, baseline=odd)["bleu"].p_value == 1


def test_the_binary_prints_sacrebleus_scores_and_signatures(tmp_path):
    outputs = [line.replace("five", "5") for line in REFERENCES]
    files = {
        "translation": corpus.write(tmp_path / "out", outputs),
        "reference": corpus.write(tmp_path / "ref", REFERENCES),
    }
    bleu, chrf = succeed(call("bleu", baseline=files["reference"], **files)).out.splitlines()
    assert bleu.startswith(f"bleu = {sacrebleu.corpus_bleu(outputs, [REFERENCES]).score:.2f}")
    assert chrf.startswith(f"chrf = {sacrebleu.corpus_chrf(outputs, [REFERENCES]).score:.2f}")
    assert "baseline = 100.00  p = 0.0010  nrefs:1|case:mixed|eff:no|tok:13a" in bleu
    assert_refused(call("bleu", metrics="rogue_l", **files), "rouge_l")
    assert_refused(call("bleu", metrics="wer", tokenize="zh", **files), "--tokenize")
    short = corpus.write(tmp_path / "short", outputs[1:])
    assert_refused(call("bleu", baseline=short, **files), "199", "200")
