"""Batch norms with statistics far from a fresh one's, folded in Keras, ONNX and our own bodies."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from keras import layers
from onnx import helper, numpy_helper

from t2t_lite.errors import UserError
from t2t_lite.exporters.folding import bodies
from t2t_lite.exporters.folding.files import fold_file
from t2t_lite.exporters.folding.keras_models import fold_batch_norms
from t2t_lite.layers.base import named_weights
from t2t_lite.training.step import TrainStep
from tests import kinds
from tests.support import assert_refused, call, succeed

IMAGES = np.random.default_rng(0).normal(1, 2, [3, 9, 9, 4]).astype(np.float32)


def norm(**options):
    return layers.BatchNormalization(momentum=0.5, epsilon=0.05, **options)


def trained(function):
    keras.utils.set_random_seed(0)
    given = keras.Input(IMAGES.shape[1:])
    model = keras.Model(given, function(given))
    for weight in model.trainable_weights:
        weight.assign_add(keras.random.normal(weight.shape, stddev=0.3))
    for _ in range(3):
        model(IMAGES, training=True)
    return model


def kinds_after_folding(model):
    """Checks the results, and that the original is as it was."""
    wanted, weights = model(IMAGES), model.get_weights()
    folded = fold_batch_norms(model)
    for ours, theirs in zip(*map(keras.tree.flatten, (folded(IMAGES), wanted)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    for now, before in zip(model.get_weights(), weights, strict=True):
        np.testing.assert_array_equal(now, before)
    return [type(layer).__name__ for layer in folded._flatten_layers()]


@pytest.mark.parametrize("use_bias", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (layers.Conv2D, {"filters": 6, "kernel_size": 3, "strides": 2, "padding": "same"}),
        (layers.Conv2D, {"filters": 6, "kernel_size": 3, "groups": 2}),
        (layers.Conv2D, {"filters": 6, "kernel_size": 3, "dilation_rate": 2}),
        (layers.Conv2DTranspose, {"filters": 6, "kernel_size": 2, "strides": 2}),
        (layers.DepthwiseConv2D, {"kernel_size": 3, "depth_multiplier": 2}),
        (layers.SeparableConv2D, {"filters": 6, "kernel_size": 3, "depth_multiplier": 2}),
        (layers.Dense, {"units": 5}),
    ],
)
def test_a_norm_is_folded_into_the_keras_layer_before_it(kind, options, use_bias):
    found = kinds_after_folding(trained(lambda x: norm()(kind(use_bias=use_bias, **options)(x))))
    assert not {"BatchNormalization", "Rescaling"} & {*found}


def two_consumers(x):
    y = layers.Conv2D(4, 3)(x)
    return norm()(y) + y


def also_an_output(x):
    y = layers.Conv2D(4, 3)(x)
    return [norm()(y), y]


def shared_layer(x):
    dense = layers.Dense(4)
    return dense(norm()(dense(x)))


@pytest.mark.parametrize(
    "function",
    [
        two_consumers,
        also_an_output,
        shared_layer,
        norm(scale=False, center=False),
        lambda x: norm()(layers.Conv2D(4, 3, activation="relu")(x)),
        lambda x: norm(axis=1)(layers.Dense(9)(x)),
    ],
)
def test_any_other_keras_norm_becomes_a_scale_and_shift(function):
    found = kinds_after_folding(trained(function))
    assert "Rescaling" in found
    assert "BatchNormalization" not in found


def test_a_keras_file_with_a_nested_model_is_folded(tmp_path):
    model = trained(lambda x: two_consumers(keras.Sequential([layers.Conv2D(4, 1), norm()])(x)))
    model.save(source := tmp_path / "a.keras")
    result = succeed(call("fold_batch_norm", source=source, destination=tmp_path / "b.keras"))
    assert "1 folded, 1 made a scale and shift" in result.err
    folded = keras.saving.load_model(tmp_path / "b.keras")
    np.testing.assert_allclose(folded(IMAGES), model(IMAGES), atol=1e-4)


def test_a_scale_of_zero_gets_a_warning_and_a_subclassed_model_a_refusal(caplog):
    model = keras.Sequential([keras.Input([3]), layers.Dense(2), norm(gamma_initializer="zeros")])
    fold_batch_norms(model)
    assert "has a scale of 0" in caplog.text
    with pytest.raises(UserError, match="functional"):
        fold_batch_norms(type("Own", (keras.Model,), {})())


def onnx_file(path, nodes, shape, kernel, channels, outputs=("y",)):
    """Its constants are `w`, `b` and the norm's; a `norm` node gets the latter by itself."""
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=channels) for name in ("b", "scale", "bias", "mean")}
    arrays |= {"w": random.normal(size=kernel), "variance": random.uniform(0.2, 3, channels)}
    made = []
    for op, inputs, output, *attributes in nodes:
        if op == "norm":
            inputs, attributes = f"{inputs} scale bias mean variance", [{"epsilon": 0.05}]  # noqa: PLW2901
        name = op.replace("norm", "BatchNormalization")
        made.append(helper.make_node(name, inputs.split(), [output], **dict(*attributes)))
    graph = helper.make_graph(
        made,
        "test",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [
            helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [None] * len(shape))
            for y in outputs
        ],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in arrays.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, path)
    return path


PLANES, NORM = [2, 4, 9, 9], ("norm", "c", "y")
ODD = {"strides": [2, 1], "pads": [1, 2, 1, 0], "dilations": [1, 2], "group": 2}


@pytest.mark.parametrize(
    ("nodes", "shape", "kernel", "left"),
    [
        ([("Conv", "x w b", "c", ODD), NORM], PLANES, [6, 2, 3, 3], "Conv"),
        ([("Conv", "x w", "c"), NORM], PLANES, [6, 4, 3, 3], "Conv"),
        ([("Conv", "x w", "c", {"group": 3}), NORM], [2, 3, 9], [6, 1, 3], "Conv"),
        (
            [("ConvTranspose", "x w", "c", {"group": 2}), NORM],
            PLANES,
            [4, 3, 2, 2],
            "ConvTranspose",
        ),
        (
            [("Gemm", "x w b", "c", {"transB": 1, "alpha": 2.0, "beta": 0.5}), NORM],
            [2, 4],
            [6, 4],
            "Gemm",
        ),
        ([("MatMul", "x w", "c"), NORM], [2, 4], [4, 6], "Gemm"),
        ([("MatMul", "x w", "p"), ("Add", "b p", "c"), NORM], [2, 4], [4, 6], "MatMul Add"),
        ([("MatMul", "x w", "c"), NORM], [2, 6, 4], [4, 6], "MatMul Mul Add"),
        ([("Relu", "x", "c"), NORM], [2, 6], [1], "Relu Mul Add"),
        ([("norm", "x", "y")], [2, 6, 3, 3, 3], [1], "Mul Add"),
        (
            [("Conv", "x w b", "c"), ("norm", "c", "n"), ("Add", "n c", "y")],
            PLANES,
            [6, 4, 3, 3],
            "Conv Mul Add Add",
        ),
        (  # Two convolutions share their weights, and one of them has a norm.
            [
                ("Conv", "x w b", "c"),
                ("Conv", "x w b", "d"),
                ("norm", "c", "n"),
                ("Add", "n d", "y"),
            ],
            PLANES,
            [6, 4, 3, 3],
            "Conv Conv Add",
        ),
    ],
)
def test_an_onnx_file_is_folded(nodes, shape, kernel, left, tmp_path):
    source = onnx_file(tmp_path / "a.onnx", nodes, shape, kernel, 6)
    original = source.read_bytes()
    fold_file(source, folded := tmp_path / "b.onnx")
    onnx.checker.check_model(folded, full_check=True)
    assert [node.op_type for node in onnx.load(folded).graph.node] == left.split()
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    wanted, found = (onnxruntime.InferenceSession(p).run(None, {"x": x}) for p in (source, folded))
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert source.read_bytes() == original


def test_the_original_file_is_never_overwritten_and_a_broken_one_is_named(tmp_path):
    source = tmp_path / "a.onnx"
    source.write_bytes(b"no model")
    assert_refused(call("fold_batch_norm", source=source, destination=source), "overwrite")
    assert_refused(call("fold_batch_norm", source=source, destination=tmp_path / "b.onnx"), source)
    assert list(tmp_path.iterdir()) == [source]


def test_our_own_resnet_is_folded(caplog):
    model, batch = kinds.model_and_batch("resnet", "image", "class")
    step = TrainStep(model, 0)
    for number in range(15):
        step([batch], 0.01, number)
    weights = {n: weight.numpy() for n, weight in named_weights(model).items()}
    wanted = model(batch)[0]
    with caplog.at_level("INFO"):
        folded = bodies.folded(model)
    assert "Batch norms:" in caplog.text
    assert "Batch norms: 0" not in caplog.text
    np.testing.assert_allclose(folded(batch)[0], wanted, atol=1e-4)
    for n, weight in named_weights(model).items():
        np.testing.assert_array_equal(weight, weights[n])
