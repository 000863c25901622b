"""No flag or hparam of Tensor2Tensor 1.15.7 is unknown here, or ignored in silence."""

import importlib

import pytest

from t2t_lite import registry, t2t_settings
from t2t_lite.errors import UserError
from t2t_lite.inference.settings import DecodeSettings
from tests import corpus
from tests.support import assert_refused, call, read_json, recorded, succeed

SETS = recorded("hparams_sets")


def test_every_flag_works_or_is_answered_and_its_default_is_harmless(golden):
    for binary, theirs in read_json(golden / "flags.json").items():
        module = {"t2t-avg-all": "t2t-trainer", "t2t-exporter": "t2t-decoder"}.get(binary, binary)
        ours = importlib.import_module(f"t2t_lite.bin.{module.replace('-', '_')}").command.flags
        for flag in theirs:
            if flag["name"] not in ours:
                assert t2t_settings.FLAGS[flag["name"]].allows(flag["default"]), (binary, flag)


@pytest.mark.parametrize("name", sorted(SETS["hparams_sets"].keys() & registry.list_hparams()))
def test_every_hparam_of_a_set_works_or_is_answered(name, caplog):
    theirs, ours = SETS["hparams_sets"][name], registry.hparams(name)
    foreign = [key for key in theirs if key not in ours]
    assert ours.override_from_dict(theirs).values() == registry.hparams(name).values()
    assert [record.args[0] for record in caplog.records] == foreign


def test_every_decoding_hparam_works_or_is_answered():
    given = {k: v for k, v in SETS["decode_hparams"].items() if k != "delimiter"}
    settings = DecodeSettings.parse(",".join(f"{name}={value}" for name, value in given.items()))
    assert settings == DecodeSettings(beam_size=4, alpha=0.6, extra_length=100)


def test_a_value_that_asks_for_what_we_lack_is_refused():
    with pytest.raises(UserError, match="Use --precision"):
        registry.hparams("transformer_base").parse("activation_dtype=bfloat16")
    with pytest.raises(UserError, match="Use alpha"):
        DecodeSettings.parse("eos_penalty=1")
    assert_refused(call("trainer", worker_replicas=2), "--worker_replicas=2", "TF_CONFIG")
    assert_refused(call("trainer", "--use_tpu"), "--use_tpu=true")


def test_a_flag_without_meaning_says_so_in_one_line(tmp_path):
    path = corpus.write(tmp_path / "text", ["a"])
    arguments = ["--eval_steps", "100", "--nouse_tpu", "--worker_gpu=0"]
    lines = succeed(call("bleu", *arguments, translation=path, reference=path)).err.splitlines()
    assert [line.split()[2] for line in lines] == [
        "--eval_steps=100",
        "--use_tpu=false",
        arguments[3],
    ]
    assert all("has no meaning here" in line for line in lines)
