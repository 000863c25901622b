"""Automatic settings of the ResNet, from the images and the budget. See `docs/training.md`."""

import math

from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.training.setup.automatic import Choice

_WIDTHS = (64, 96, 128, 192, 256, 384, 512)
_STAGES = 3
_SIDE_AFTER_THE_STEM = 32
_MIN_EPOCHS = 30
_ENOUGH_EXAMPLES = 300_000  # For a large data set, this many examples replace those epochs.
_DEFAULT_BATCH = 128


def choose(images: Feature, count: int, flops: float, steps: int | None, given: Choice) -> Choice:
    """The widest network that sees `count` images often enough, within `flops` or `steps`."""
    height, width, _ = images.step_shape
    halvings = math.log2(math.sqrt(height * width) / _SIDE_AFTER_THE_STEM)
    stem = given.get("compress_steps", max(round(halvings), 0))
    wanted = min(_MIN_EPOCHS * count, max(_ENOUGH_EXAMPLES, 10 * count))

    def examples_seen(depth: int) -> float:
        # Each stage has half the sides and twice the width of the one before, so all cost the same.
        pixels = height * width / 4 ** (stem + _STAGES)
        return flops / (6 * _STAGES * 4 * 9 * pixels * depth**2)

    affordable = [depth for depth in _WIDTHS if examples_seen(depth) >= wanted]
    depth = 128 if steps else max([_WIDTHS[0], *affordable])
    batch_size = min(_DEFAULT_BATCH, max(count // 8, 8))
    return {"hidden_size": depth, "compress_steps": stem, "batch_size": batch_size} | given
