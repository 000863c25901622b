import copy

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.layers.squashed import SquashedOuterWrapper

FRAMES = np.random.default_rng(0).normal(size=[2, 3, 6, 6, 2]).astype(np.float32)


def convolution(**options):
    return keras.layers.Conv2D(4, 3, strides=2, **options)


def test_it_is_the_layer_on_each_frame_with_outer_sizes_unknown():
    wrapper = SquashedOuterWrapper(convolution(), 3)
    graph = tf.function(wrapper).get_concrete_function(tf.TensorSpec([None, None, 6, 6, 2]))
    assert graph.structured_outputs.shape.as_list() == [None, None, 2, 2, 4]
    assert wrapper.compute_output_shape((None, 3, 6, 6, 2)) == (None, 3, 2, 2, 4)
    each = np.stack([wrapper.wrapped(FRAMES[:, t]) for t in range(3)], 1)
    np.testing.assert_allclose(graph(tf.constant(FRAMES)), each, atol=1e-6)


def test_inner_rank_zero_gives_the_layer_single_numbers():
    wrapper = SquashedOuterWrapper(keras.layers.Lambda(lambda x: tf.stack([x, -x], 1)), 0)
    np.testing.assert_array_equal(wrapper(FRAMES), np.stack([FRAMES, -FRAMES], -1))


def test_weights_losses_freezing_and_training_are_the_wrapped_layers():
    inner = convolution(kernel_regularizer="l2")
    inner(FRAMES[0])
    before = list(inner.weights)
    wrapper = SquashedOuterWrapper(inner, 3)
    wrapper(FRAMES)
    assert list(map(id, wrapper.weights)) == list(map(id, before))
    np.testing.assert_allclose(wrapper.losses, inner.losses)
    wrapper.trainable = False
    assert not inner.trainable_weights
    dropping = SquashedOuterWrapper(keras.layers.Dropout(0.5), 1)
    assert np.all(dropping(FRAMES)) and not np.all(dropping(FRAMES, training=True))


def test_the_config_round_trips_and_stays_as_it_was():
    config = SquashedOuterWrapper(convolution(), 3).get_config()
    kept = copy.deepcopy(config)
    again = SquashedOuterWrapper.from_config(config)
    assert (again.inner_rank, again.wrapped.filters, config) == (3, 4, kept)


def test_what_it_cannot_merge_is_refused():
    with pytest.raises(ValueError, match="state"):
        SquashedOuterWrapper(keras.layers.LSTM(2), 2)
    for shape in (None, [6, 6, 2]):
        with pytest.raises(ValueError, match="rank above 3"):
            SquashedOuterWrapper(convolution(), 3).compute_output_shape(tf.TensorShape(shape))
