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


def test_several_references_all_count(tmp_path):
    sets = [REFERENCES, [f"{line.replace('five', '5')} too" for line in REFERENCES]]
    outputs = [" ".join(sets[i % 2][i].split()[i % 5 == 0 :]) for i in range(len(REFERENCES))]
    flags = [f"--reference={corpus.write(tmp_path / str(i), x)}" for i, x in enumerate(sets)]
    flags.append(f"--translation={corpus.write(tmp_path / 'out', outputs)}")
    bleu, chrf = succeed(call("bleu", *flags, metrics="bleu,chrf")).out.splitlines()
    expected = sacrebleu.corpus_bleu(outputs, sets).score
    assert expected > max(sacrebleu.corpus_bleu(outputs, [x]).score for x in sets) + 5
    assert bleu.startswith(f"bleu = {expected:.2f}  nrefs:2|")
    assert chrf.startswith(f"chrf = {sacrebleu.corpus_chrf(outputs, sets).score:.2f}  nrefs:2|")
    # Without punctuation, T2T's tokenizer and sacreBLEU's agree.
    assert f"BLEU_cased = {expected:6.2f}" in succeed(call("bleu", *flags)).out
    short = corpus.write(tmp_path / "short", REFERENCES[1:])
    assert_refused(call("bleu", *flags, reference=short), short, "199", "200")


def test_error_rates_and_rouge_take_each_lines_closest_reference():
    sets = [["a b c d", "x", ""], ["a", "x y", "p q"]]
    scores = score_lines(["a b c", "x y", ""], sets, ["wer", "rouge_1"])
    assert scores["wer"].value == 100 * (1 + 0 + 2) / (4 + 2 + 2)
    assert scores["rouge_1"].value == pytest.approx(100 * (6 / 7 + 1 + 0) / 3)


@pytest.mark.parametrize(("line", "tokenizer"), [("今天天气很好", "zh"), ("อากาศดีมาก", "char")])
def test_the_binary_chooses_the_tokenizer_by_the_script(line, tokenizer, tmp_path):
    files = dict.fromkeys(["translation", "reference"], corpus.write(tmp_path / "a", [line]))
    out = succeed(call("bleu", metrics="bleu", **files)).out
    assert out.startswith(f"bleu = 100.00  nrefs:1|case:mixed|eff:no|tok:{tokenizer}|")
    # One wrong character of many is no longer a whole wrong word.
    files["translation"] = corpus.write(tmp_path / "b", [line[:-1] + line[0]])
    result = succeed(call("bleu", bleu_variant="cased", **files))
    assert 70 < float(result.out.split()[-1]) < 100
    assert f"tokenizer {tokenizer}" in result.err


def test_segmented_text_keeps_t2ts_bleu(tmp_path):
    output, reference = ["今天 天气 真的 非常 不错"], ["今天 天气 真的 非常 不好"]
    files = [corpus.write(tmp_path / name, x) for name, x in [("a", output), ("b", reference)]]
    result = call("bleu", translation=files[0], reference=files[1], bleu_variant="cased")
    assert result == (0, f"BLEU_cased = {100 * (1 / 5) ** 0.25:6.2f}\n", "")


def test_decomposed_accents_in_one_file_draw_a_warning(tmp_path):
    files = [corpus.write(tmp_path / name, [x]) for name, x in [("a", "e\u0301"), ("b", "\xe9")]]
    result = succeed(call("bleu", translation=files[0], reference=files[1]))
    assert f"Only {files[0]} stores accents apart" in result.err
