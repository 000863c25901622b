"""What all binaries share: repeated flags, and the settings of `configure`."""

import importlib
import os
import pkgutil
import sys

import pytest

import t2t_lite
from t2t_lite import machine
from tests import corpus
from tests.support import assert_refused, call, succeed

BINARIES = [
    module.name.removeprefix("t2t_")
    for module in pkgutil.iter_modules(importlib.import_module("t2t_lite.bin").__path__)
    if module.name.startswith("t2t_")
]


SETTINGS = {"problem", "model", "hparams_set", "hparams", "decode_hparams"}
DIRECTORIES = {"output_dir", "data_dir", "tmp_dir"}


@pytest.mark.parametrize("binary", BINARIES)
def test_a_flag_that_would_lose_a_file_is_refused_if_given_twice(binary):
    command = importlib.import_module(f"t2t_lite.bin.t2t_{binary}").command
    names = {flag.name for flag in command.defined() if flag.flag_type() == "string"}
    assert names
    for name in names - SETTINGS - DIRECTORIES:
        result = call(binary, f"--{name}=first", f"--{name}", "second", "stray")
        assert_refused(result, f"--{name} is given twice", "first", "second")


def test_a_replaced_setting_draws_a_warning_and_a_repeated_file_is_accepted(tmp_path):
    path = corpus.write(tmp_path / "text", ["one two three four"])
    flags = {"translation": path, "reference": path, "bleu_variant": "cased"}
    result = succeed(call("bleu", "--bleu_variant=uncased", f"--translation={path}", **flags))
    assert result.out == "BLEU_cased = 100.00\n"
    assert "warning: --bleu_variant is repeated. Only the last, cased, counts" in result.err
    result = call("avg_all", "--output_dir=a", output_dir=tmp_path / "b", model_dir=tmp_path)
    assert f"warning: --output_dir is repeated. Only the last, {tmp_path / 'b'}" in result.err


@pytest.mark.parametrize(("given", "expected"), [(None, "true"), ("false", "false")])
def test_gpu_memory_grows_unless_the_user_says_otherwise(given, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", {"TF_FORCE_GPU_ALLOW_GROWTH": given} if given else {})
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    t2t_lite.configure()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == expected
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_cuda_extra_is_advised_only_on_linux(platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert ("t2t-lite[cuda]" in machine.gpu_advice()) == (platform == "linux")
