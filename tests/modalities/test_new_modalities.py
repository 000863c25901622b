"""What a user's own modality gets for free, and what it is told."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import machine, registry
from t2t_lite.data_generators.media_problems import ImageEncoder, RealEncoder
from t2t_lite.data_generators.problem_hparams import Feature, ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.modalities.modality import Modality
from t2t_lite.modalities.symbol import SymbolModality
from t2t_lite.models.building import build_model
from t2t_lite.training.worker import choose_threads
from tests.support import TINY


class Ones(Modality):
    def top(self, body_output, features):
        return tf.ones_like(body_output[:, :, :1])


class ForgetfulGrid(Modality):
    def masked_bottom(self, data, mask):
        return tf.tile(tf.cast(data[:, 0], tf.float32), [1, 1, 1, self.depth]), None


class Grid(ForgetfulGrid):
    keeps_length = False


@pytest.fixture
def built(monkeypatch):
    own = {"real:ones": Ones, "symbol:ones": Ones, "image:forgetful": ForgetfulGrid}
    for name, cls in (own | {"board:default": Grid}).items():
        monkeypatch.setitem(registry.MODALITIES._entries, name, cls)

    def built(inputs, targets, changes="", model="transformer_encoder"):
        sides = {"inputs": inputs, "targets": targets}
        problem = ProblemHParams(*({f: x[i] for f, x in sides.items()} for i in range(3)))
        return build_model(
            model, registry.hparams("transformer_base").parse(TINY + changes), problem
        )

    return built


STEPS = RealEncoder(is_sequence=True)


def test_padding_among_numbers_costs_nothing(built):
    model = built(("real:default", 1, STEPS), ("real:ones", 1, STEPS))
    mask = np.array([[True, True, True], [True, False, False]])
    numbers = np.float32(3 * mask[:, :, None])
    batch = {"inputs": numbers, "targets": numbers, "inputs_mask": mask, "targets_mask": mask}
    assert float(model(batch, training=True, logits_for="none")[1]["training"]) == (3 - 1) ** 2


def test_a_grid_must_be_declared(built):
    with pytest.raises(UserError, match="keeps_length = False"):
        built(("image:forgetful", 256, ImageEncoder(4, 4, 1)), ("class_label:default", 3, None))


@pytest.mark.parametrize("name", ["transformer_encoder", "resnet", "xception"])
def test_a_type_of_ones_own_may_give_a_grid(built, name):
    boards = ("board:default", 256, ImageEncoder(4, 6, 1))
    model = built(boards, ("class_label:default", 3, None), model=name)
    batch = {"inputs": np.ones([2, 1, 4, 6, 1], np.uint8), "targets": np.int32([[0], [2]])}
    assert model.bottom(batch)["inputs_grid"] == (4, 6)
    assert model(batch)[0].shape == (2, 1, 3)


def test_targets_that_are_searched_for_must_be_read_too(built):
    with pytest.raises(UserError, match="symbol:ones does not take targets"):
        built(("symbol:default", 9, None), ("symbol:ones", 9, None), model="transformer")


def test_a_users_modality_that_may_have_state_leaves_tensorflow_its_threads(monkeypatch):
    class WithLayers(Ones):
        def __init__(self, *arguments):
            super().__init__(*arguments)

    calls, known = [], registry.MODALITIES._entries
    monkeypatch.setattr(machine, "disable_thread_pools", lambda: calls.append(None))
    ours = {name: x for name, x in known.items() if registry.MODALITIES.is_built_in(name)}
    for entries in (ours, ours | {"real:ones": WithLayers}):
        monkeypatch.setattr(registry.MODALITIES, "_entries", entries)
        choose_threads("transformer")
        assert len(calls) == 1


def test_numbers_have_no_consistency(built):
    with pytest.raises(UserError, match="not for numbers"):
        built(("real:default", 1, STEPS), ("real:default", 1, STEPS), ",consistency=1")


def test_a_subclass_may_keep_a_scale_of_its_own():
    hparams, feature = registry.hparams("basic_1"), Feature("symbol", 5, None, True)
    modality, data = SymbolModality(hparams, feature, "m"), tf.constant([[2, 3]])
    before = modality.top(modality.bottom(data), {})
    modality.scale = modality.output_scale = 7.0
    np.testing.assert_array_equal(modality.top(modality.bottom(data), {}), before)
