import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights
from t2t_lite.training.distribution import placement
from t2t_lite.training.step import TrainStep
from tests.support import NO_DROPOUT, call, ids, last_checkpoint, succeed, tiny_model
from tests.training import shallow

BATCH = {"inputs": ids(3, 5), "targets": ids(4, 2, seed=1)}
SMALL = "hidden_size=16,filter_size=16,num_heads=2,num_hidden_layers=1,batch_size=128"
KFAC = "kfac,optimizer_kfac_measure_every=3,optimizer_multistep_accumulate_steps=2"


@registry.register_optimizer
def toy_lion(hparams):
    return keras.optimizers.Lion(beta_1=hparams.optimizer_adam_beta1)


@pytest.mark.slow
@pytest.mark.parametrize("changes", ["yellowfin", "adafactor,average_decay=0.9", "toy_lion", KFAC])
def test_a_resumed_run_equals_an_unbroken_one(changes, data_dir, tmp_path):
    flags = {"data_dir": data_dir, "hparams_set": "transformer_tiny", "local_eval_frequency": 0}
    flags["model"] = shallow.NAME
    flags["hparams"] = f"{SMALL},optimizer={changes}"
    for steps, name in [(5, "whole"), (2, "broken"), (5, "broken")]:
        succeed(call("trainer", output_dir=tmp_path / name, train_steps=steps, **flags))
    np.testing.assert_equal(*(last_checkpoint(tmp_path / name) for name in ("whole", "broken")))


def on_two_devices(changes):
    where = placement.single_host(["CPU:0", "CPU:1"], has_experts=False)
    with where.variable_scope():
        model = tiny_model([NO_DROPOUT, changes], shallow.NAME)
    return model, TrainStep(model, 0, placement=where)


@pytest.mark.parametrize("changes", ["yellowfin", "adafactor", "adam_w,average_decay=0.5"])
def test_two_devices_make_the_update_of_one(changes):
    alone, found = tiny_model([NO_DROPOUT, f"optimizer={changes}"], shallow.NAME), []
    for model, step in [(alone, TrainStep(alone, 0)), on_two_devices(f"optimizer={changes}")]:
        for number in range(3):
            step([BATCH], 0.01, number)
        step.swap_averages()
        found.append(named_weights(model)["shared/embedding/table"].numpy())
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("name", ["toy_lion", "kfac"])
def test_some_refuse_several_devices(name):
    with pytest.raises(UserError, match=f"{name} .*works on one device"):
        on_two_devices(f"optimizer={name}")


def test_the_average_follows_its_formula_and_leaves_training_alone():
    model = tiny_model("average_decay=0.2", shallow.NAME)
    step, weight, average = TrainStep(model, 0), named_weights(model)["shared/embedding/table"], 0
    for number, decay in enumerate([0, 1 / 10, 2 / 11, 0.2]):
        step([BATCH], 0.1, number)
        average, trained = decay * average + (1 - decay) * weight.numpy(), weight.numpy()
    step.swap_averages()
    np.testing.assert_allclose(weight, average, atol=1e-6)
    step.swap_averages()
    assert tf.reduce_all(weight == trained)
