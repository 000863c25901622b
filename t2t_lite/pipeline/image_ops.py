"""Augmentations of uint8 `[frames, height, width, channels]`. All frames change alike."""

import math

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders.image_encoder import as_frames, as_image, pillow
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.pipeline.augmentation import Op, State


class _ImageOp(Op):
    kinds = frozenset({"image"})


@registry.register_augmentation
class Crop(_ImageOp):
    """Random crop with reflection padding: shifts the image by up to `amount` of each side."""

    amount = 0.1

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        for axis in (1, 2):
            side = data.shape[axis]
            max_shift = min(round(side * self.amount), side - 1)
            indices = np.abs(np.arange(side) + state.random.integers(-max_shift, max_shift + 1))
            data = data.take(side - 1 - np.abs(side - 1 - indices), axis)
        return data


@registry.register_augmentation
class ResizedCrop(_ImageOp):
    """Inception's random resized crop: a box of at least `amount` of the area, resized."""

    amount = 0.05

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        self._size = problem.feature(self.inputs).step_shape[1::-1]

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        random, (height, width) = state.random, data.shape[1:3]
        area = random.uniform(self.amount, 1) * height * width
        ratio = (4 / 3) ** random.uniform(-1, 1)
        across, down = min(math.sqrt(area * ratio), width), min(math.sqrt(area / ratio), height)
        x, y = random.uniform(0, width - across), random.uniform(0, height - down)
        box, smooth = (x, y, x + across, y + down), pillow().Resampling.BILINEAR
        return as_frames([as_image(frame).resize(self._size, smooth, box) for frame in data])


@registry.register_augmentation
class Flip(_ImageOp):
    """Mirrors left and right in a share `amount` of the examples."""

    amount = 0.5

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        return data[:, :, ::-1] if state.random.random() < self.amount else data


@registry.register_augmentation
class Colour(_ImageOp):
    """Colour jitter: scales brightness, contrast and saturation, each by up to `amount`."""

    amount = 0.25

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        brightness, contrast, saturation = 1 + state.random.uniform(-1, 1, 3) * self.amount
        channels = data.shape[3]
        to_grey = np.full([channels, channels], 1 / channels)
        mixing = (
            brightness * contrast * (saturation * np.eye(channels) + (1 - saturation) * to_grey)
        )
        changed = data.reshape(-1, channels) @ mixing + brightness * (1 - contrast) * data.mean()
        return np.rint(changed).clip(0, 255).astype(np.uint8).reshape(data.shape)


@registry.register_augmentation
class Erase(_ImageOp):
    """Cutout: fills a box, `amount` of each side long, with the image's mean grey."""

    amount = 0.35

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        sizes = [round(side * self.amount) for side in data.shape[1:3]]
        y, x = state.random.integers(0, np.subtract(data.shape[1:3], sizes) + 1)
        erased = data.copy()
        erased[:, y : y + sizes[0], x : x + sizes[1]] = data.mean()
        return erased


@registry.register_augmentation
class Warp(_ImageOp):
    """Random affine warp: rotates, shears and scales by about `amount`, and shifts by half that."""

    amount = 0.18

    def forward(self, data: np.ndarray, state: State) -> np.ndarray:
        library, size = pillow(), np.array(data.shape[2:0:-1])
        noise = state.random.uniform(-self.amount, self.amount, [2, 3])
        linear = np.eye(2) + noise[:, :2]
        offset = size / 2 - linear @ size / 2 + noise[:, 2] * size / 2
        matrix = tuple(np.column_stack([linear, offset]).ravel())
        smooth = library.Resampling.BILINEAR
        arguments = tuple(size.tolist()), library.Transform.AFFINE, matrix, smooth
        corner = tuple(data[0, 0, 0].tolist())  # The likeliest background.
        return as_frames([as_image(x).transform(*arguments, fillcolor=corner) for x in data])
