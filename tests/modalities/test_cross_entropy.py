import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.modalities.cross_entropy import (
    cross_entropy,
    fused_cross_entropy,
    padded_cross_entropy,
    rdrop_divergence,
)
from tests.support import recorded

RECORDED = recorded("padded_cross_entropy")


@pytest.mark.parametrize("case", RECORDED["cases"])
def test_the_loss_is_t2ts(case):
    logits, labels = tf.constant(RECORDED["logits"]), tf.constant(case["labels"])
    total, count = padded_cross_entropy(logits, labels, case["label_smoothing"])
    assert float(total) == pytest.approx(case["numerator"], abs=1e-4)
    assert float(count) == case["denominator"]


@pytest.mark.parametrize(
    ("rows", "size", "smoothing", "scale"),
    [(1, 7, 0.0, 1), (9, 7, 0.1, 1), (701, 5000, 0.1, 1), (9, 7, 0.1, 100)],
    ids=["one row", "smoothed", "several chunks", "probabilities that underflow"],
)
def test_the_fused_loss_and_its_gradients_equal_the_plain_ones(rows, size, smoothing, scale):
    generator = np.random.default_rng(0)
    hidden = tf.constant(generator.normal(0, scale, (rows, 8)), tf.float32)
    table = tf.constant(generator.normal(0, 1, (size, 8)), tf.float32)
    labels = tf.constant(generator.integers(0, size, rows), tf.int32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([hidden, table])
        fused = 3 * fused_cross_entropy(hidden, table, labels, smoothing)
        logits = hidden @ tf.transpose(table)
        plain = 3 * tf.reduce_sum(cross_entropy(logits, labels, smoothing))
    assert float(fused) == pytest.approx(float(plain), rel=1e-5)
    for source in (hidden, table):
        found, wanted = (tape.gradient(loss, source) for loss in (fused, plain))
        np.testing.assert_allclose(found, wanted, atol=1e-4 * scale)


def test_the_divergence_is_that_of_each_row_from_its_twin():
    probs = np.array([[0.5, 0.5], [0.1, 0.9], [0.25, 0.75], [0.1, 0.9]])
    wanted = [np.log(4 / 3) / 2, 0, np.log(0.5) / 4 + 0.75 * np.log(1.5), 0]
    found = rdrop_divergence(tf.constant(np.log(probs) + 3, tf.float32))
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize(("pairs", "size"), [(1, 7), (9, 7), (351, 5000)])
def test_the_fused_loss_with_consistency_equals_the_plain_one(pairs, size):
    generator = np.random.default_rng(0)
    hidden = tf.constant(generator.normal(0, 1, (2 * pairs, 8)), tf.float32)
    table = tf.constant(generator.normal(0, 1, (size, 8)), tf.float32)
    labels = tf.constant(np.tile(generator.integers(0, size, pairs), 2), tf.int32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([hidden, table])
        fused = fused_cross_entropy(hidden, table, labels, 0.1, rdrop_weight=1.5)
        logits = hidden @ tf.transpose(table)
        plain = tf.reduce_sum(cross_entropy(logits, labels, 0.1) + 1.5 * rdrop_divergence(logits))
    assert float(fused) == pytest.approx(float(plain), rel=1e-5)
    for source in (hidden, table):
        found, wanted = (tf.convert_to_tensor(tape.gradient(x, source)) for x in (fused, plain))
        np.testing.assert_allclose(found, wanted, atol=3e-4)
