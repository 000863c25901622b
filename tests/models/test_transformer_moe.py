import numpy as np
import pytest
import tensorflow as tf

import t2t_lite
from t2t_lite.errors import UserError
from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import named_weights
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.report.expert_load import ExpertLoad
from t2t_lite.training.step import TrainStep
from tests.kinds import slow
from tests.support import (
    FEW_EXPERTS,
    NO_DROPOUT,
    assert_refused,
    call,
    ids,
    last_checkpoint,
    read_json,
    read_jsonl,
    succeed,
    tiny_model,
)

pytestmark = pytest.mark.usefixtures("without_grappler")

VARIANTS = {
    "bias": "moe_gating=bias,moe_shared_size=4",
    "one of one group": "moe_gating=bias,moe_num_groups=2,moe_group_k=1,moe_k=1",
    "switch": "moe_gating=switch,moe_k=1",
    "noisy groups": "moe_gating=noisy,moe_num_groups=3,moe_num_experts=9",
}
BATCH = {"inputs": ids(7, 2, 4), "targets": ids(3, 6, 1, seed=1)}


def moe(changes="", name="transformer_moe", **options):
    model = tiny_model([FEW_EXPERTS, changes], name, **options)
    for path, weight in named_weights(model).items():
        if "/router/" in path:
            weight.assign(np.random.default_rng(len(path)).normal(size=weight.shape))
    return model


@pytest.mark.parametrize(
    "variant", ["bias", "switch", slow("one of one group"), slow("noisy groups")]
)
def test_a_line_decodes_the_same_alone_in_a_batch_and_without_a_cache(variant, monkeypatch):
    model = moe(VARIANTS[variant])
    specs = [tf.TensorSpec([None, None], tf.int32)]

    def compile_search():
        search = lambda x: model.infer({"inputs": x}, 3, beam_size=2, min_length=4)  # noqa: E731
        return tf.function(search, input_signature=specs, autograph=False)

    search = compile_search()
    together, alone = search(BATCH["inputs"]), search(BATCH["inputs"][1:2, :2])
    np.testing.assert_array_equal(
        *(np.trim_zeros(x.numpy(), "b") for x in (together["outputs"][1], alone["outputs"][0]))
    )
    assert float(alone["scores"][0]) == pytest.approx(float(together["scores"][1]), abs=1e-4)
    for method in ("start_decoding", "decode_step"):
        monkeypatch.setattr(type(model), method, getattr(T2TModel, method))
    np.testing.assert_array_equal(compile_search()(BATCH["inputs"])["outputs"], together["outputs"])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_padding_reaches_neither_load_nor_loss_and_no_token_is_dropped(precision):
    model = moe(f"{NO_DROPOUT},{VARIANTS['switch']}", precision=precision)
    found = []
    for extra in (0, 20):
        batch = {f: np.pad(x, [(0, 0), (0, extra)]) for f, x in BATCH.items()}
        with side_outputs.collect() as side:
            found.append(float(model(batch, training=True)[1]["experts"]))
        assert [int(sum(counts)) for counts in side.loads.values()] == [13, 10]
    assert 0 < found[0] == pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize(
    ("variant", "runtime"),
    [
        ("bias", RuntimeConfig(replicas=2)),
        slow("one of one group", RuntimeConfig(replicas=2)),
        slow("noisy groups", RuntimeConfig(replicas=1, recompute_activations=True)),
    ],
)
def test_the_gradient_is_the_plain_one(variant, runtime):
    model = moe(f"{NO_DROPOUT},{VARIANTS[variant]}")
    steps = (TrainStep(model, 0, way) for way in (RuntimeConfig(replicas=1), runtime))
    (plain, (wanted,)), (outcome, (found,)) = (step.gradients([BATCH], 0) for step in steps)
    np.testing.assert_equal(outcome.loads, plain.loads)
    assert outcome.loss == pytest.approx(plain.loss, rel=1e-5)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-3, atol=1e-6, err_msg=name)
    assert all(
        np.any(wanted[name]) for name in wanted if "feed_forward/experts/mixture/gating" in name
    )


@pytest.mark.parametrize(
    ("layers", "wanted"),
    [("1", "e1 d1"), ("[encoder_0,decoder]", "e0 d0 d1"), ("", "e0 e1 d0 d1")],
)
def test_experts_are_in_the_chosen_layers(layers, wanted):
    model = tiny_model(f"{FEW_EXPERTS},num_hidden_layers=2,moe_layers={layers}", "transformer_moe")
    found = {n[0] + n.split("/")[1][-1] for n in named_weights(model) if "/experts/" in n}
    assert found == set(wanted.split())


@pytest.mark.parametrize(
    ("changes", "name", "advice"),
    [
        ("moe_layers=[0,7]", "transformer_moe", "decoder_0"),
        ("moe_k=5", "transformer_moe", "moe_k=5"),
        ("moe_num_groups=3", "transformer_moe", "divide"),
        ("moe_gating=switch", "transformer_moe", "moe_k=1"),
        ("moe_gating=noisy,moe_k=1", "transformer_moe", "cannot learn"),
        ("", "attention_lm_moe", "no encoder"),
    ],
)
def test_what_cannot_work_is_refused(changes, name, advice):
    with pytest.raises(UserError, match=advice):
        moe(changes, name)


def test_xla_is_refused():
    with pytest.raises(UserError, match=r"^XLA.*--xla_compile\.$"):
        TrainStep(moe(), 0, RuntimeConfig(xla_compile=True))


def test_a_collapsed_router_gets_one_warning_and_a_balanced_one_none(caplog):
    load = ExpertLoad({})
    for _ in range(20):
        load.add({"sound": np.full(4, 200), "stuck": np.array([400, 400, 0, 0])})
        metrics = load.take()
    assert [metrics[f"routing_entropy/{n}"] for n in ("sound", "stuck")] == pytest.approx([1, 0.5])
    assert [metrics[f"expert_load/stuck/{i}"] for i in range(4)] == [2, 2, 0, 0]
    assert [record.args for record in caplog.records] == [("stuck", 2, 4)]


@pytest.mark.slow
def test_the_trainer_fits_experts_by_itself_and_reports_them(data_dir, tmp_path):
    hparams = "hidden_size=32,num_hidden_layers=1,batch_size=256,learning_rate_constant=0.02"
    flags = {"data_dir": data_dir, "output_dir": tmp_path, "model": "transformer_moe"}
    result = succeed(call("trainer", hparams=hparams, train_steps=400, **flags))
    assert "moe_num_experts=8,moe_hidden_sizes=32" in result.err  # Gated: half of 64.
    log = read_jsonl(tmp_path / "metrics.jsonl")[-2]
    loads = [log[f"expert_load/decoder/layer_0/{i}"] for i in range(8)]
    assert np.mean(loads) == pytest.approx(1) and min(loads) > 0.2
    assert 0.9 < log["routing_entropy/encoder/layer_0"] <= 1
    assert succeed(call("decoder", stdin=b"one two\n", output_dir=tmp_path)).out == "eins zwei\n"


@pytest.mark.slow
def test_a_warm_start_from_a_dense_model_begins_as_that_model(data_dir, model_dir, model, tmp_path):
    flags = {"data_dir": data_dir, "train_steps": 1, "local_eval_frequency": 0}
    hparams = "moe_layers=all,moe_shared_size=4,learning_rate_constant=1e-9"
    same, narrow, tuned = (tmp_path / name for name in ("same", "narrow", "tuned"))
    succeed(call("trainer", output_dir=same, warm_start_from=model_dir, hparams=hparams, **flags))
    pair = ["one two three"], ["eins zwei drei"]
    assert read_json(same / "model.json")["model"] == "transformer_moe"
    assert t2t_lite.load(same).score(*pair) == pytest.approx(model.score(*pair), abs=1e-4)

    start = {"warm_start_from": model_dir, "model": "transformer_moe", **flags}
    hparams = "moe_hidden_sizes=32,moe_num_experts=2,learning_rate_constant=1e-9"
    succeed(call("trainer", output_dir=narrow, hparams=hparams, **start))
    old, new = last_checkpoint(model_dir), last_checkpoint(narrow)
    layer = "model/decoder/layer_0/feed_forward"
    halves = [new[f"{layer}/experts/mixture/expert_{i}/narrow/kernel"] / 2 for i in range(2)]
    np.testing.assert_allclose(np.vstack(halves), old[f"{layer}/network/narrow/kernel"], atol=1e-6)
    result = call("trainer", output_dir=tmp_path / "x", hparams="moe_hidden_sizes=[8,8]", **start)
    assert_refused(result, "one hidden layer")

    succeed(
        call("trainer", output_dir=tuned, warm_start_from=narrow, hparams="lora_rank=2", **flags)
    )
    for trained in ("expert_1/widen/lora_up", "gating/bias"):
        assert any(name.endswith(trained) for name in last_checkpoint(tuned))
    assert np.isfinite(t2t_lite.load(tuned).score(*pair))
