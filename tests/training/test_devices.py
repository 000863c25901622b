"""Several devices in one process. `conftest` splits the CPU in two."""

import numpy as np
import pytest

from t2t_lite.layers.base import named_weights
from t2t_lite.layers.experts.parallelism import expert_devices
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.distribution import placement
from t2t_lite.training.distribution.placement import VariableDeviceChooser
from t2t_lite.training.step import TrainStep
from tests.support import (
    FEW_EXPERTS,
    NO_DROPOUT,
    assert_refused,
    call,
    ids,
    last_checkpoint,
    succeed,
    tiny_model,
)
from tests.training import shallow

DEVICES = ["CPU:0", "CPU:1"]
# With such an epsilon Adam's step shows the size of the gradient.
EXACT = f"{NO_DROPOUT},clip_grad_norm=0.5,optimizer_adam_epsilon=0.1,weight_decay=0.01"
UNEVEN = {"inputs": ids(5, 2, 3), "targets": ids(2, 20, 4)}
ONE_ROW = {feature: rows[:1] for feature, rows in UNEVEN.items()}


def trained(changes, name, devices, runtime=None):
    where = placement.single_host(devices, "moe" in name)
    with where.variable_scope():
        model = tiny_model(f"{EXACT},{changes}", name, expert_devices=where.expert_devices)
    step = TrainStep(model, 0, runtime, where)
    metrics = [step(batches, 0.1, n) for n, batches in enumerate([[UNEVEN, ONE_ROW], [ONE_ROW]])]
    assert metrics[0].gradient_norm > 0.5 or "lora" in changes
    return model, step, where


def assert_same_weights(found, wanted):
    for name, weight in named_weights(wanted).items():
        np.testing.assert_allclose(named_weights(found)[name], weight, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("optimizer", "body"),
    [("adam", shallow.NAME), pytest.param("muon", "transformer", marks=pytest.mark.slow)],
)
def test_mirrored_copies_all_make_the_update_of_one_device(optimizer, body):
    one, *_ = trained(f"optimizer={optimizer}", body, DEVICES[:1], RuntimeConfig(replicas=1))
    two, step, where = trained(f"optimizer={optimizer}", body, DEVICES)
    assert_same_weights(two, one)
    for variable in [*(w.value for w in two.weights), *step.slots.values()]:
        copies = [where.copy_on(variable, place) for place in range(2)]
        assert [copy.device[-5:] for copy in copies] == DEVICES
        np.testing.assert_array_equal(*copies)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "recompute"),
    [
        ("optimizer=muon", False),
        ("moe_k=1", True),
        ("moe_num_groups=2,moe_group_k=1,lora_rank=2,lora_layers=narrow", False),
    ],
)
def test_sharded_experts_stay_on_their_devices_and_make_the_same_update(changes, recompute):
    changes = f"{FEW_EXPERTS},{changes}"
    one, *_ = trained(changes, "transformer_moe", DEVICES[:1], RuntimeConfig(replicas=1))
    runtime = RuntimeConfig(recompute_activations=recompute)
    two, step, _ = trained(changes, "transformer_moe", DEVICES, runtime)
    assert_same_weights(two, one)
    assert expert_devices() == ("",)
    second = ["group_1/"] if "groups" in changes else ["expert_1/", "expert_3/"]
    held = {n: w.value for n, w in named_weights(two).items()} | step.slots
    for name, tensor in [*held.items(), *step.gradients([UNEVEN], 0)[1][0].items()]:
        device = getattr(tensor, "backing_device", tensor.device)
        assert device[-5:] == DEVICES[any(part in name for part in second)], name
    if not recompute:  # The first device's graph asks nothing of it about the second's experts.
        for operation in step.accumulator.graphs[0].graph.get_operations():
            if operation.type == "MatMul" and second[0] in operation.name:
                assert operation.device.endswith("CPU:1"), operation.name
    found, wanted = (model.infer({"inputs": UNEVEN["inputs"]}, 2, 2) for model in (two, one))
    np.testing.assert_allclose(found["scores"], wanted["scores"], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", [shallow.NAME, "transformer_moe"])
def test_a_run_resumes_with_any_number_of_devices(model, data_dir, tmp_path):
    hparams = f"{EXACT},hidden_size=16,filter_size=16,batch_size=64,learning_rate_warmup_steps=2"
    flags = {"data_dir": data_dir, "model": model, "hparams_set": "transformer_test"}
    flags["hparams"] = f"{hparams},{FEW_EXPERTS},num_hidden_layers=1"
    succeed(call("trainer", output_dir=tmp_path / "a", train_steps=6, schedule="train", **flags))
    for steps, devices in {2: "CPU:0", 4: "cpu:0,cpu:1", 6: "CPU:1"}.items():
        more = {"train_steps": steps, "devices": devices, "local_eval_frequency": 4 * (steps == 4)}
        result = succeed(call("trainer", output_dir=tmp_path / "b", **more, **flags))
        assert ("on CPU:0 and CPU:1" in result.err) == (steps == 4)
    unbroken, moved = last_checkpoint(tmp_path / "a"), last_checkpoint(tmp_path / "b")
    assert unbroken.keys() == moved.keys()
    for name, array in unbroken.items():
        np.testing.assert_allclose(moved[name], array, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"worker_gpu": 2}, ["--worker_gpu=2", "finds 0"]),
        ({"devices": "GPU:0"}, ["GPU:0"]),
        ({"devices": "CPU:0,CPU:0"}, ["twice"]),
        ({"devices": "CPU:0", "worker_gpu": 0}, ["not both"]),
    ],
)
def test_devices_that_are_not_there_are_refused(flags, words, data_dir, tmp_path):
    assert_refused(call("trainer", data_dir=data_dir, output_dir=tmp_path / "m", **flags), *words)
    assert not (tmp_path / "m").exists()


def test_the_chooser_places_variables_round_robin():
    chooser = VariableDeviceChooser(2)
    assert [chooser() for _ in range(3)] == [f"/job:ps/task:{i}/CPU:0" for i in (0, 1, 0)]
    assert VariableDeviceChooser()(None) == "/CPU:0"
    with VariableDeviceChooser(placement="CPU:1").scope():
        assert {weight.value.device[-5:] for weight in tiny_model().weights} == {"CPU:1"}
