"""What `--precision=auto` takes, for each processor and model."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import machine
from t2t_lite.layers.base import precision_scope
from t2t_lite.layers.experts.expert import FeedForwardExpert
from tests.support import call, succeed

AMX, ZEN = {"amx_bf16", "avx512_bf16", "GenuineIntel"}, {"avx512_bf16", "AuthenticAMD"}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (AMX, ["bfloat16", "float32", "bfloat16"]),
        (ZEN, ["float32", "float32", "bfloat16"]),
        (AMX - {"amx_bf16"}, ["float32"] * 3),
        (ZEN - {"avx512_bf16"}, ["float32"] * 3),
    ],
)
def test_by_the_processor_and_the_transformers_width(flags, expected, monkeypatch):
    monkeypatch.setattr(machine, "processor_flags", lambda: flags)
    assert [machine.resolve_precision("auto", width) for width in (None, 64, 128)] == expected
    assert machine.resolve_precision("bfloat16", 64) == "bfloat16"


@pytest.mark.slow
@pytest.mark.usefixtures("without_grappler")
@pytest.mark.parametrize(("hparams", "expected"), [("", "float32"), ("hidden_size=96", "bfloat16")])
def test_the_trainer_goes_by_the_width_that_it_has_chosen(
    hparams, expected, data_dir, tmp_path, monkeypatch
):
    monkeypatch.setattr(machine, "processor_flags", lambda: AMX)
    flags = {"model": "transformer", "hparams": hparams, "train_steps": 1, "schedule": "train"}
    result = succeed(call("trainer", data_dir=data_dir, output_dir=tmp_path, **flags))
    assert f"Computing in {expected}" in result.err


@pytest.mark.parametrize("rows", [0, 5, 64, 70])
def test_an_expert_in_bfloat16_computes_few_shapes_and_the_same_rows(rows, monkeypatch):
    with precision_scope("bfloat16"):
        expert = FeedForwardExpert(8, [16], use_bias=True)
    x, seen, compute = tf.cast(tf.random.normal([rows, 8], seed=0), "bfloat16"), [], expert._compute
    monkeypatch.setattr(expert, "_compute", lambda x: (seen.append(len(x)), compute(x))[1])
    first, second = (layer.kernel.numpy() for layer in expert.products)
    expected = np.maximum(x.numpy().astype(np.float32) @ first, 0) @ second
    np.testing.assert_allclose(tf.cast(expert(x), tf.float32), expected, atol=0.05)
    assert seen[-1] % 64 == 0
