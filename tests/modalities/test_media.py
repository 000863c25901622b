import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.media_problems import ImageEncoder
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.layers.base import named_weights
from t2t_lite.modalities.audio import Spectrogram
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.step import TrainStep
from tests import kinds, media

pytestmark = pytest.mark.usefixtures("without_grappler")


def modality(name, feature, changes=""):
    return registry.MODALITIES[name](registry.hparams("basic_1").parse(changes), feature, "m")


@pytest.mark.parametrize(
    ("name", "changes", "grid"),
    [
        ("image:default", "", (2, 4)),
        ("image:small_image_modality", "", (32, 64)),
        ("image:small_image_modality", "compress_steps=1", (16, 32)),
    ],
)
def test_an_image_shrinks_as_stated_and_its_brightness_makes_no_difference(name, changes, grid):
    made = modality(name, Feature("image", 256, ImageEncoder(32, 64), False), changes)
    image = np.random.default_rng(0).integers(0, 100, [32, 64, 3], np.uint8)
    found, mask = made.masked_bottom(np.stack([image, 2 * image + 30, 0 * image])[:, None], None)
    assert (found.shape, mask) == ((3, *grid, 64), None)
    np.testing.assert_allclose(found[0], found[1], atol=1e-3)
    assert np.isfinite(found[2]).all()


def test_the_exit_flow_has_its_widths_and_takes_a_grid_that_is_not_square():
    made = modality("class_label:class_label_2d", Feature("class_label", 5, None, True))
    kernels = [w.shape[-1] for name, w in named_weights(made).items() if name.endswith("kernel")]
    assert kernels == [64, 80, 80, 128, 160, 5]
    grid, features = tf.random.normal([2, 3, 7, 64]), {"inputs_grid": (3, 7)}
    as_rows = made.top(tf.reshape(grid, [2, 21, 64]), features)
    np.testing.assert_allclose(as_rows, made.top(grid, features), atol=1e-5)


def test_the_spectrum_is_that_of_numpys_fourier_transform():
    samples = np.random.default_rng(0).normal(size=3 * 320).astype(np.float32)
    found, _ = Spectrogram(320)(tf.constant(samples.reshape(1, 3, 320)), tf.ones([1, 3], tf.bool))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, [0, 120]), 200)[::80]
    power = np.abs(np.fft.rfft(frames * np.hanning(201)[:-1])) ** 2
    logs = np.log(power + power.max() * 1e-6)
    np.testing.assert_allclose(found[0, :, 0], (logs - logs.mean()) / 3, atol=2e-3)


@pytest.mark.parametrize("hertz", [300, 1000, 3000])
def test_a_tone_falls_into_its_mel_band(hertz):
    tone = tf.constant(media.tone(hertz).reshape(1, 5, 320), tf.float32)
    found, _ = Spectrogram(320, 40)(tone, tf.ones([1, 5], tf.bool))
    mel = 2595 * np.log10(1 + np.array([hertz, 4000]) / 700)
    assert np.argmax(found[0, 5, 0]) + 1 == pytest.approx(41 * mel[0] / mel[1], abs=0.7)


@pytest.mark.parametrize(("kind", "count"), [("pixels", 8), ("class", 4), ("steps", 14)])
def test_every_target_counts_in_the_loss_and_no_padding_does(kind, count):
    model, batch = kinds.model_and_batch("transformer", "text", kind)
    logits, losses = model(batch)
    if kind == "steps":
        each = np.mean((logits - batch["targets"]) ** 2, 2)[batch["targets_mask"]]
    else:
        each = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["targets"], logits).numpy()
    assert each.size == count
    assert float(losses["training"]) == pytest.approx(each.mean(), rel=1e-5)


def test_batch_norm_follows_the_mean_of_all_replicas_once_a_step():
    model, batch = kinds.model_and_batch("resnet", "image", "class")
    step, stem = TrainStep(model, 0, RuntimeConfig(replicas=2)), model.parts[0]

    def mean_of(images):
        return np.mean(stem.convolution(np.float32(images[:, 0] / 127.5 - 1)), (0, 1, 2))

    step([batch], 0.0, 0)
    np.testing.assert_allclose(stem.norm.mean, mean_of(batch["inputs"]), atol=1e-5)
    step([batch | {"inputs": batch["inputs"] // 2}], 0.0, 50)
    wanted = 0.9 * mean_of(batch["inputs"]) + 0.1 * mean_of(batch["inputs"] // 2)
    np.testing.assert_allclose(stem.norm.mean, wanted, atol=1e-5)
    assert step.replicas.count == 2


def test_a_frozen_batch_norm_keeps_its_statistics():
    model, batch = kinds.model_and_batch("resnet", "image", "class", "freeze=stem")
    TrainStep(model, 0)([batch], 0.1, 0)
    assert not np.any(model.parts[0].norm.mean) and np.any(model.parts[1].entry.norm.mean)
