import subprocess
import sys

import pytest

from t2t_lite import registry
from t2t_lite.errors import UserError
from tests.support import ROOT


@pytest.mark.parametrize(
    ("cls", "name"),
    [("NeuralGPU", "neural_gpu"), ("TranslateEndeWmt32k", "translate_ende_wmt32k")],
)
def test_default_names(cls, name):
    assert registry.default_name(cls) == name


def test_an_unknown_name_is_a_key_error_that_offers_the_nearest():
    with pytest.raises(KeyError, match="Did you mean transformer"):
        registry.model("transfromer")


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(KeyError, match="taken"):
        registry.register_hparams("transformer_big")(lambda: None)


def test_a_set_gives_fresh_values():
    registry.hparams("transformer_tiny").hidden_size = 1
    assert registry.hparams("transformer_tiny").hidden_size == 128


def test_suffixes_come_once_each_in_either_order():
    assert registry.parse_problem_name("a_rev_copy") == ("a", True, True)
    assert registry.parse_problem_name("a_copy_rev") == ("a", True, True)
    with pytest.raises(UserError, match="twice"):
        registry.parse_problem_name("a_rev_rev")
    with pytest.raises(UserError, match="reserved"):
        registry.register_problem(type("MineRev", (), {}))


def test_a_usr_dir_named_like_another_module_does_not_hide_it(tmp_path):
    package = tmp_path / "json"
    package.mkdir()
    (package / "__init__.py").write_text("from . import sets\n")
    (package / "sets.py").write_text(
        "import json\nfrom t2t_lite import registry\n"
        "name = json.loads('\"basic_1\"')\n"
        "registry.register_hparams('from_usr_dir')(lambda: registry.hparams(name))"
    )
    registry.import_usr_dir(package)
    registry.import_usr_dir(package)
    assert registry.hparams("from_usr_dir").hidden_size == 64


def test_importing_prints_nothing_defines_no_flag_and_starts_no_tensorflow():
    program = (
        "import os, sys; before = dict(os.environ)\n"
        "from t2t_lite.bin import t2t_bleu, t2t_datagen, t2t_decoder, t2t_eval, t2t_trainer\n"
        "from t2t_lite.bin import t2t_check_device, t2t_import, t2t_make_tf_configs\n"
        "from absl import flags\n"
        "assert 'tensorflow' not in sys.modules and 'data_dir' not in flags.FLAGS\n"
        "assert before == dict(os.environ)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    "words",
    [
        "trainer --help",
        "trainer --registry_help",
        "trainer --train_step=1",
        "decoder --output_dir=m --decode_hparams=beam=1",
        "bleu --translation=README.md --reference=README.md",
    ],
)
def test_quick_answers_import_no_tensorflow(words):
    binary, *flags = words.split()
    program = [sys.executable, "-X", "importtime", "-m", f"t2t_lite.bin.t2t_{binary}", *flags]
    imported = subprocess.run(program, capture_output=True, check=False, cwd=ROOT).stderr.split()
    assert b"t2t_lite.bin.command" in imported and b"tensorflow" not in imported
