import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.layers.convolution import Convolution
from tests import kinds

GRID = np.random.default_rng(0).normal(size=[2, 7, 4, 3]).astype(np.float32)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2), (2, 1)])
@pytest.mark.parametrize("size", [(1, 1), (3, 3)])
def test_on_an_image_it_is_tensorflows_with_same_padding(size, strides):
    layer = Convolution(3, 5, size, strides)
    wanted = tf.nn.conv2d(GRID, layer.kernel.numpy(), strides, "SAME")
    np.testing.assert_allclose(layer(GRID), wanted, atol=1e-5)


@pytest.mark.parametrize("modality", ["image", "audio:audio_spectral_modality"])
def test_no_kernel_of_size_one_has_a_stride(modality):
    """The gradient of such a convolution has corrupted the heap, and aborted some time later."""
    changes = f"input_modalities=inputs:{modality}"
    model, batch = kinds.model_and_batch("xception", modality[:5], "class", changes)
    graph = tf.function(model, autograph=False).get_concrete_function(batch).graph
    convolutions = (op for op in graph.get_operations() if op.type == "Conv2D")
    strides = [op.get_attr("strides") for op in convolutions if op.inputs[1].shape[:2] == [1, 1]]
    assert strides and set(np.ravel(strides)) == {1}
