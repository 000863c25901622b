"""What a user's own modality gets for free, and what it is told."""

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.media_problems import ImageEncoder, RealEncoder
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.modalities.modality import Modality
from t2t_lite.models.building import build_model
from tests.support import TINY


class Ones(Modality):
    def top(self, body_output, features):
        return tf.ones_like(body_output[:, :, :1])


class ForgetfulGrid(Modality):
    def masked_bottom(self, data, mask):
        return tf.tile(tf.cast(data[:, 0], tf.float32), [1, 1, 1, self.depth]), None


@pytest.fixture
def built(monkeypatch):
    own = {"real:ones": Ones, "symbol:ones": Ones, "image:forgetful": ForgetfulGrid}
    monkeypatch.setattr(registry.MODALITIES, "_entries", registry.MODALITIES._entries | own)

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


def test_targets_that_are_searched_for_must_be_read_too(built):
    with pytest.raises(UserError, match="symbol:ones does not take targets"):
        built(("symbol:default", 9, None), ("symbol:ones", 9, None), model="transformer")


def test_numbers_have_no_consistency(built):
    with pytest.raises(UserError, match="not for numbers"):
        built(("real:default", 1, STEPS), ("real:default", 1, STEPS), ",consistency=1")
