"""Walks the registry, so that nothing built in can be added without being run."""

import re

import numpy as np
import pytest

from t2t_lite import registry
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.stored_data import StoredData
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.optimizers.schedules import Moment, schedule
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store import checkpoint
from t2t_lite.training.step import TrainStep
from tests.data_generators import sources
from tests.support import FEW_EXPERTS, NO_DROPOUT, ROOT, TINY, features, ids, tiny_model


def built_in(names):
    return [name for name in names.names() if names.is_built_in(name)]


def batch_for(kind):
    targets = np.array([[0], [2]], np.int32) if kind == "classes" else ids(4, 2, seed=1)
    return {"inputs": ids(3, 5), "targets": targets}


@pytest.mark.parametrize("optimizer", built_in(registry.OPTIMIZERS))
@pytest.mark.parametrize("name", built_in(registry.MODELS))
def test_each_model_learns_a_batch_and_decodes_it_after_a_restore(name, optimizer, tmp_path):
    kind = "classes" if name.endswith("_encoder") else "text"
    changes = f"{NO_DROPOUT},{FEW_EXPERTS},optimizer={optimizer}"
    changes += ",prepend_mode=prepend_inputs_masked_attention" * ("_lm" in name)
    model, fresh = (tiny_model(changes, name, kind) for _ in range(2))
    step, batch = TrainStep(model, 0), batch_for(kind)
    for number in range(60):
        step([batch], 0.02, number)
    checkpoint.write(tmp_path / "saved", {"model": named_weights(model)}, {})
    checkpoint.assign(checkpoint.read(tmp_path / "saved", "model"), named_weights(fresh), "saved")
    np.testing.assert_array_equal(fresh.infer(batch, 3, 2)["outputs"], batch["targets"])


@pytest.mark.parametrize("name", built_in(registry.HPARAMS_SETS))
def test_each_set_runs_and_each_of_its_names_is_documented(name):
    hparams = registry.hparams(name)
    assert 0 < schedule(hparams)(Moment(5000, 10_000)) < 1
    pages = [(ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("hparams", "experts")]
    documented = set(re.findall(r"`(\w+)`", "".join(pages)))
    assert {name, *hparams.values()} - documented == set()
    if "filter_size" in hparams:
        hparams.parse(TINY).parse(FEW_EXPERTS).set_hparam("num_hidden_layers", 3)
        model = build_model("transformer" + "_moe" * ("moe" in name), hparams, features())
        assert 0 < model(batch_for("text"), training=True)[1]["training"] < 10


@pytest.mark.parametrize("name", sorted(set(built_in(registry.PROBLEMS)) - {"text_files"}))
def test_each_problem_generates_and_no_input_leaks_between_splits(name, tmp_path):
    with sources.offline():
        counts = datagen.generate(name, tmp_path, tmp_dir=sources.write_all(tmp_path / "raw"))
    data, hparams = StoredData(tmp_path), registry.hparams("basic_1")
    inputs = []
    for split, count in counts.items():
        examples = Examples(data, split.replace("dev", "eval"), data.problem_hparams(), hparams)
        assert len(examples) == count["kept"] > 0
        inputs.append({e["inputs"].tobytes() for e in examples.read(range(len(examples)))})
    assert len(set().union(*inputs)) == sum(map(len, inputs))
