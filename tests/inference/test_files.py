"""Decoding files: one line out for each line in, and no file or work lost."""

import concurrent.futures
import contextlib
import sys

import numpy as np
import pytest

from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.errors import UserError
from t2t_lite.inference import files
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.files import decode_file, score_file
from t2t_lite.inference.model import Model
from t2t_lite.inference.predictor import Predictor
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.base import named_weights
from tests import corpus
from tests.inference.echo import echo
from tests.support import tiny_model


def stuck_on(character):
    """A model that writes this character for ever."""
    model = tiny_model("shared_embedding_and_softmax_weights=false", size=258)
    model.problem_hparams.vocabulary = dict.fromkeys(["inputs", "targets"], ByteTextEncoder())
    weights = named_weights(model)
    weights["decoder/final/norm/scale"].assign(np.zeros(16))
    weights["decoder/final/norm/bias"].assign(np.ones(16))
    weights["targets/softmax/table"].assign(
        np.outer(np.arange(258) == ord(character) + 2, [1] * 16)
    )
    return Model(Predictor(TensorFlowEngine(model)))


@pytest.mark.parametrize("character", "\n\r")
def test_a_generated_line_end_adds_no_line_and_the_length_limit_is_flagged(
    tmp_path, character, caplog
):
    source = corpus.write(tmp_path / "in", ["a", "", "bc"])
    decode_file(stuck_on(character), source, tmp_path / "out", DecodeSettings(1, extra_length=1))
    assert (tmp_path / "out").read_bytes() == b"   \n\n    \n"
    assert "lines 1, 3: the output stops at the length limit" in caplog.text


@pytest.mark.parametrize("function", [decode_file, score_file])
@pytest.mark.parametrize("source", ["same", "symlink", "hardlink", "sam*", "-", None])
@pytest.mark.parametrize("destination", ["same", "symlink", None])
def test_the_output_never_goes_to_the_input(function, source, destination, tmp_path, monkeypatch):
    """None stands for a redirection: `< same` or `>> same`."""
    same = corpus.write(tmp_path / "same", ["a\tb"])
    (tmp_path / "symlink").symlink_to(same)
    (tmp_path / "hardlink").hardlink_to(same)
    monkeypatch.chdir(tmp_path)
    with same.open() as stdin, same.open("a") as stdout, contextlib.redirect_stdout(stdout):
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(UserError, match="would overwrite the input"):
            function(echo(), source, destination)
    assert same.read_bytes() == b"a\tb\n"


def test_a_second_decoder_on_one_file_is_refused(tmp_path, monkeypatch):
    def search_while_another_starts(*arguments):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            second = pool.submit(decode_file, echo(), tmp_path / "other", tmp_path / "out")
        assert isinstance(second.exception(), UserError)
        return search(*arguments)

    first = echo()
    search = first.predictor.engine.search
    monkeypatch.setattr(first.predictor.engine, "search", search_while_another_starts)
    corpus.write(tmp_path / "other", ["x"] * 3)
    decode_file(first, corpus.write(tmp_path / "in", ["a", "b"]), tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"A\nB\n"


LINES = ["--", "b", "", "d", "e", "f"]


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """The input and output of a decoding that was stopped after four lines, in mid-write."""

    def search_until_e(*arguments):
        results = search(*arguments)
        if "e" in engine.seen:
            raise KeyboardInterrupt
        return results

    monkeypatch.setattr(files, "_LINES_PER_CHUNK", 2)
    model, paths = echo(), (corpus.write(tmp_path / "in", LINES), tmp_path / "out")
    engine = model.predictor.engine
    search, engine.search = engine.search, search_until_e
    with pytest.raises(KeyboardInterrupt):
        decode_file(model, *paths)
    assert not paths[1].exists()
    with (tmp_path / ".out.journal").open("ab") as journal:
        journal.write(b'["01')
    return paths


@pytest.mark.parametrize("from_stdin", [False, True])
def test_an_interrupted_decoding_resumes(interrupted, from_stdin, caplog, monkeypatch):
    (source, destination), model = interrupted, echo()
    caplog.clear()
    caplog.set_level("INFO", "t2t_lite")
    with source.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        decode_file(model, None if from_stdin else source, destination)
    assert model.predictor.engine.seen == ["e", "f"]
    assert destination.read_bytes() == b"\nB\n\nD\nE\nF\n"
    assert "line 1: the output is empty" in caplog.text
    assert caplog.text.count("Resuming after line 4") == 1
    assert set(source.parent.iterdir()) == {source, destination}


@pytest.mark.parametrize("change", ["model", "settings", "format", "input"])
def test_nothing_stale_is_resumed(interrupted, change):
    source, destination = interrupted
    model = echo(fingerprint="retrained" if change == "model" else "echo")
    settings = DecodeSettings(beam_size=2 if change == "settings" else None)
    if change == "input":
        corpus.write(source, ["a", *LINES[1:]])
    decode_file(model, source, destination, settings, as_json=change == "format")
    assert model.predictor.engine.seen == source.read_text().split()
    assert len(destination.read_bytes().splitlines()) == len(LINES)
