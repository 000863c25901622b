"""A user's subclass takes every fast path that its own code does not rule out."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.models.building import has_mutable_state, may_run_as_replicas
from t2t_lite.models.tracing import compile_function, needs_autograph
from t2t_lite.models.transformer import Transformer
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.step import TrainStep
from tests.support import ids, tiny_model

pytestmark = pytest.mark.usefixtures("without_grappler")


class OwnBody(Transformer):
    def body(self, features):
        return 2 * super().body(features)


class OwnStep(Transformer):
    def start_decoding(self, features):
        inputs = features["inputs"]
        if tf.reduce_max(inputs) > 5:  # Only AutoGraph can trace this.
            inputs = tf.minimum(inputs, 5)
        return super().start_decoding({"inputs": inputs})


@graph_safe
class DeclaredStep(Transformer):
    def decode_step(self, ids, position, state):
        return super().decode_step(ids, position, state)


@graph_safe
class DeclaredLayer(Transformer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.extra = keras.layers.Dense(self.hparams.hidden_size, name="extra")

    def body(self, features):
        return self.extra(super().body(features))


class OwnLayer(DeclaredLayer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.extra = keras.layers.LayerNormalization()


class WithBatchNorm(DeclaredLayer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.extra = keras.layers.BatchNormalization()


@pytest.fixture
def build(monkeypatch):
    modalities = registry.MODALITIES
    ours = {name: x for name, x in modalities._entries.items() if modalities.is_built_in(name)}
    monkeypatch.setattr(modalities, "_entries", ours)

    def build(cls, changes=""):
        monkeypatch.setitem(registry.MODELS._entries, "mine", cls)
        return tiny_model(changes, "mine")

    return build


@pytest.mark.parametrize(
    ("cls", "autograph", "known_stateless", "has_state"),
    [
        (OwnBody, False, True, False),
        (OwnStep, True, True, False),
        (DeclaredStep, False, True, False),
        (OwnLayer, False, False, False),
        (DeclaredLayer, False, True, False),
        (WithBatchNorm, False, False, True),
    ],
)
def test_a_subclass_loses_only_what_it_overrides(build, cls, autograph, known_stateless, has_state):
    model = build(cls, "lora_rank=2")
    assert needs_autograph(model) == autograph
    assert may_run_as_replicas("mine") == known_stateless
    assert has_mutable_state(model) == has_state


def test_a_declared_class_still_gets_its_keras_layers_built(build):
    assert build(DeclaredLayer).extra.kernel.shape == (16, 16)


def test_frozen_weights_do_not_keep_a_subclass_from_running_as_replicas(build):
    step = TrainStep(build(OwnLayer, "freeze=coder"), 0, RuntimeConfig(replicas=2))
    assert step.replicas.count == 2


def test_python_control_flow_in_an_undeclared_method_compiles(build):
    model, inputs = build(OwnStep), ids(4, 3)
    assert inputs.max() > 5
    graph = compile_function(
        model, lambda x: model.start_decoding({"inputs": x}), tf.TensorSpec([None, None], tf.int32)
    )
    wanted = Transformer.start_decoding(model, {"inputs": np.minimum(inputs, 5)})
    np.testing.assert_allclose(graph(inputs).shared[0][0][1], wanted.shared[0][0][1], atol=1e-5)
