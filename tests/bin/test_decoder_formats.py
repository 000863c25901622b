"""JSON Lines, prefixes, alignments and attention through `t2t-decoder`."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from t2t_lite.errors import UserError
from t2t_lite.inference.attention import Attention
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.files import decode_file
from t2t_lite.training.evaluation import evaluate
from tests import corpus
from tests.inference.echo import echo
from tests.support import assert_refused, call, succeed


def test_json_lines_have_a_record_for_each_line(model_dir):
    flags = {"decode_format": "jsonl", "decode_hparams": "n_best=2,max_input_size=4"}
    text = "one two\n\nfive five five five five\none\u2028two\n".encode()
    out = succeed(call("decoder", stdin=text, output_dir=model_dir, **flags)).out
    first, blank, long, odd = map(json.loads, out.splitlines())
    assert (first["line"], first["input"], len(first["outputs"])) == (1, "one two", 2)
    assert first["outputs"][0]["text"] == "eins zwei"
    assert first["outputs"][0]["score"] > first["outputs"][1]["score"]
    assert blank == {"line": 2, "input": "", "outputs": []}
    assert [x["outputs"][0]["is_truncated"] for x in (first, long)] == [False, True]
    assert odd["input"] == "one\u2028two"


def test_json_has_null_for_an_infinite_score(tmp_path):
    model = echo()
    model.predictor.engine.search = lambda *_: [[Hypothesis([99], -np.inf, False)]]
    decode_file(model, corpus.write(tmp_path / "in", ["é"]), tmp_path / "out", as_json=True)
    assert '"input": "é", "outputs": [{"text": "a", "score": null' in (tmp_path / "out").read_text(
        "utf-8"
    )


def test_pairs_are_scored_by_piece(model_dir, model, tmp_path):
    pairs = corpus.write(tmp_path / "pairs", ["one two\teins vier", ""])
    out = succeed(call("decoder", output_dir=model_dir, score_file=pairs, decode_format="jsonl"))
    scored, blank = map(json.loads, out.out.splitlines())
    assert blank == {"line": 2}
    assert scored["score"] == pytest.approx(model.score(["one two"], ["eins vier"])[0], abs=1e-4)
    assert "vier" in scored["pieces"][np.argmin(scored["log_probs"])]


def test_a_prefix_follows_a_tab(model_dir):
    flags = {"output_dir": model_dir, "decode_with_prefixes": True}
    first, second = succeed(
        call("decoder", stdin=b"one two\tdrei\ntwo\n", **flags)
    ).out.splitlines()
    assert first.startswith("drei")
    assert second == "zwei"


def test_attention_comes_as_alignments_arrays_and_a_picture(model_dir, tmp_path):
    flags = {"output_dir": model_dir, "decode_alignments": True, "attention_dir": tmp_path / "maps"}
    out = succeed(call("decoder", stdin=b"one two three four\n\n<b> & two\n", **flags)).out
    assert out.splitlines()[:2] == ["eins zwei drei vier\t0-0 1-1 2-2 3-3", ""]
    arrays = np.load(tmp_path / "maps/line-1.npz")
    assert arrays["weights"].shape[2:] == (
        len(arrays["output_pieces"]),
        len(arrays["input_pieces"]),
    )
    np.testing.assert_allclose(arrays["weights"].sum(-1), 1, atol=1e-5)
    picture = ElementTree.parse(tmp_path / "maps/line-3.svg")
    assert {x.tag.partition("}")[2] for x in picture.iter()} == {"svg", "rect", "text", "title"}
    assert not (tmp_path / "maps/line-2.svg").exists()


def test_the_pieces_of_a_word_are_aligned_together():
    weights = np.array([[0.3, 0.3, 0.4, 0], [0, 0.1, 0.2, 0.7], [0.25] * 4])[None, None]
    attention = Attention(weights, list("abc$"), ["x", "</svg>\0", "$"], [0, 0, 1, -1], [0, 1, -1])
    assert attention.alignment() == [(0, 0), (1, 1)]
    assert "</svg>\ufffd" in ElementTree.fromstring(attention.picture()).itertext()


def test_flags_that_would_be_ignored_are_refused(model_dir, tmp_path):
    scoring = call("decoder", output_dir=model_dir, score_file="x", decode_alignments=True)
    assert_refused(scoring, "--decode_alignments has no meaning")
    flags = {"attention_dir": tmp_path, "decode_hparams": "split_sentences=en"}
    assert_refused(call("decoder", output_dir=model_dir, **flags), "Drop split_sentences")


def test_attention_is_of_the_input_that_was_decoded(model_dir, tmp_path):
    flags = {"decode_hparams": "max_input_size=3", "attention_dir": tmp_path}
    result = call("decoder", stdin=b"one\none two three four five\n", output_dir=model_dir, **flags)
    assert succeed(result).err.count("is truncated") == result.err.count("line 2: the input") == 1
    assert np.load(tmp_path / "line-2.npz")["weights"].shape[-1] == 3


def test_a_long_line_that_is_scored_is_told_a_cure_that_scoring_takes(model_dir, tmp_path):
    (tmp_path / "pairs").write_text("one two three four\teins\n")
    flags = {"score_file": tmp_path / "pairs", "hparams": "max_input_seq_length=3"}
    assert "max_input_seq_length" in succeed(call("decoder", output_dir=model_dir, **flags)).err


def test_an_empty_flag_is_not_given_whatever_its_default(tmp_path):
    succeed(call("datagen", "--encoding=", problem="toy_classes", data_dir=tmp_path))


def test_stored_ids_take_no_flags_about_raw_text(model_dir, data_dir):
    with pytest.raises(UserError, match="inputs_prefix has no meaning"):
        evaluate(model_dir, data_dir, inputs_prefix="x ")


def test_text_in_another_form_than_the_models_is_warned_of(model_dir, tmp_path):
    result = call("decoder", stdin="one two\none\u00a0two\nfünf\n".encode(), output_dir=model_dir)
    assert succeed(result).err.count("NFC") == result.err.count("line 2: no-break") == 1
    (tmp_path / "apart").write_text("fu\u0308nf\n", "utf-8")
    (tmp_path / "whole").write_text("fünf\n", "utf-8")
    for name, warnings in {"apart": 1, "whole": 0}.items():
        result = call("bleu", translation=tmp_path / name, reference=tmp_path / "whole")
        assert succeed(result).err.count("NFC") == warnings
