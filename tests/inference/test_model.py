"""`t2t_lite.load`, on a model that has learnt the toy language pair."""

import os
import shutil

import numpy as np
import pytest

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.inference.settings import DecodeSettings
from tests import corpus
from tests.support import ROOT, read_json

LINES = corpus.sentences(30, seed=99)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_it_translates_in_order_whatever_the_batch(model, beam_size):
    found = model.decode(LINES, beam_size=beam_size)
    assert np.mean([a == corpus.translate(b) for a, b in zip(found, LINES, strict=True)]) > 0.9
    assert model.decode(LINES, beam_size=beam_size, batch_size=1) == found


def test_blank_lines_stay_blank(model):
    assert model.decode(["one", "", "  ", "two"]) == ["eins", "", "", "zwei"]
    assert model.decode([]) == []


def test_a_huge_line_is_truncated_with_a_warning_and_leaves_its_neighbours_alone(model, caplog):
    first, _, last = model.decode(["one two", "three " * 10_000, "four"])
    assert (first, last) == ("eins zwei", "vier")
    assert "line 2: the input is truncated to 256 tokens" in caplog.text


def test_the_default_length_penalty_is_the_models_own(model):
    usual, one, none = (model.search(["one two"], DecodeSettings(alpha=a)) for a in (None, 1, 0))
    assert usual == one
    assert one[0][0].score == pytest.approx(none[0][0].score / (8 / 6))


def test_scores_are_the_searchs_log_probabilities(model):
    found = [outputs[0] for outputs in model.search(LINES, DecodeSettings(beam_size=1))]
    scores = model.score(LINES, [output.text for output in found])
    np.testing.assert_allclose(scores, [output.score for output in found], atol=1e-3)
    right, wrong = model.score(["one two"] * 2, ["eins zwei", "zwei eins"])
    assert wrong < right - 2 < 0


def test_sampling_is_seeded_by_line(model_dir):
    sampler = t2t_lite.load(model_dir, hparams="sampling_method=random,sampling_temp=3")
    samples = sampler.decode(["one two"] * 12, beam_size=1, extra_length=3)
    assert len(set(samples)) > 3
    assert sampler.decode(["one two"] * 12, beam_size=1, extra_length=3, batch_size=5) == samples


def test_misuse_is_named(model):
    with pytest.raises(TypeError, match="list of lines"):
        model.decode("one")
    with pytest.raises(UserError, match="beam_size must be from 1 to"):
        model.decode(["one"], beam_size=0)
    with pytest.raises(UserError, match="1 inputs for 2 targets"):
        model.score(["one"], ["eins", "zwei"])


def test_the_problem_is_stored_with_the_keys_that_the_first_release_accepts(model_dir):
    released = read_json(ROOT / "tests/released/format-1/translation/model/model.json")
    stored = read_json(model_dir / "model.json")
    assert stored["problem_hparams"].keys() == released["problem_hparams"].keys()
    assert stored["corpus"]["empty_targets"] is False


def test_the_directory_stands_alone(model_dir, tmp_path):
    copy = shutil.copytree(model_dir, tmp_path / "Ünïcode [1]")
    assert str(model_dir.parent).encode() not in (copy / "model.json").read_bytes()
    assert t2t_lite.load(copy).decode(["five"], beam_size=1) == ["fünf"]


def test_a_vocabulary_with_two_entries_swapped_is_refused(model_dir, tmp_path):
    [path] = shutil.copytree(model_dir, tmp_path / "copy").glob("vocab.*")
    swapped = path.read_bytes().replace(b"drei", b"????").replace(b"vier", b"drei")
    path.write_bytes(swapped.replace(b"????", b"vier"))
    with pytest.raises(UserError, match="has changed"):
        t2t_lite.load(path.parent)


def test_the_fingerprint_follows_the_weights_and_the_options(model_dir, tmp_path):
    def fingerprint(**options):
        return t2t_lite.load(tmp_path / "copy", **options).predictor.fingerprint

    shutil.copytree(model_dir, tmp_path / "copy")
    before = fingerprint()
    assert before == fingerprint() != fingerprint(inputs_prefix="x ")
    for path in tmp_path.glob("copy/checkpoints/*"):
        os.utime(path, (0, 0))
    assert fingerprint() != before
