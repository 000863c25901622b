"""A small residual network (He et al., 2016) with batch norm."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import Layer
from t2t_lite.layers.batch_norm import BatchNorm
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import Convolution, Pair, downsample_mask, max_pool, spatial_mean
from t2t_lite.layers.dropout import Dropout
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.basic_hparams import basic_lite, override
from t2t_lite.models.t2t_model import T2TModel

_NARROWEST = 16


class _Unit(Layer):
    """A convolution, any pooling, batch norm and ReLU."""

    def __init__(
        self, depths: Pair, size: Pair, name: str, strides: Pair = (1, 1), pooling: Pair = (1, 1)
    ) -> None:
        super().__init__(name)
        self._pooling = pooling
        self.convolution = Convolution(*depths, size, strides, name="filters")
        self.norm = BatchNorm(depths[1], name="norm")

    def output_mask(self, real: tf.Tensor | None) -> tf.Tensor | None:
        return downsample_mask(downsample_mask(real, self.convolution.strides), self._pooling)

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        x = self.convolution(x, real)
        if self._pooling != (1, 1):
            x = max_pool(x, real, self._pooling, self._pooling)
        return tf.nn.relu(self.norm(x, self.output_mask(real)))


class _Stage(Layer):
    """A unit that halves the resolution, and a residual pair."""

    def __init__(self, inputs: int, depth: int, size: Pair, halving: Pair, name: str) -> None:
        super().__init__(name)
        self.entry = _Unit((inputs, depth), size, "entry", pooling=halving)
        self.first = _Unit((depth, depth), size, "first")
        self.second = _Unit((depth, depth), size, "second")

    def output_mask(self, real: tf.Tensor | None) -> tf.Tensor | None:
        return self.entry.output_mask(real)

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        x, real = self.entry(x, real), self.output_mask(real)
        return x + self.second(self.first(x, real), real)


@registry.register_model
@graph_safe
class Resnet(T2TModel):
    """A ResNet: a stem, and `num_hidden_layers` stages that double the width to `hidden_size`.

    The stem halves the resolution `compress_steps` times. An image comes to it as plain pixels.
    """

    abilities = Abilities(
        writes=("one",),
        needs_inputs=True,
        takes_grids=True,
        is_bounded=True,
        any_width=("inputs",),
        modalities={"image:default": "image:identity"},
    )
    usual_hparams_set = "resnet_lite"

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        assert self.input_modality is not None
        size, halving = ((3, 3), (2, 2)) if self._reads_one_image else ((3, 1), (2, 1))
        count, depth = hparams.num_hidden_layers, hparams.hidden_size
        widths = [min(max(depth >> i, _NARROWEST), depth) for i in range(count, -1, -1)]
        strides = [halving] * hparams.compress_steps or [(1, 1)]
        self.parts: list = [
            _Unit((widths[0] if i else self.input_modality.depth, widths[0]), size, f"stem_{i}", s)
            for i, s in enumerate(strides)
        ]
        self.parts += [
            _Stage(widths[i], widths[i + 1], size, halving, f"part_{i}") for i in range(count)
        ]
        self.dropout = Dropout(hparams.dropout)

    def body(self, features: Features) -> tf.Tensor:
        x, real = features["inputs"], None if self._reads_one_image else features["inputs_mask"]
        for part in self.parts:
            x, real = part(x, real), part.output_mask(real)
        return self.dropout(spatial_mean(x, real))[:, None]


@registry.register_hparams
def resnet_lite() -> HParams:
    """For minutes on a CPU. With no set named, the trainer fits its width to the budget."""
    return override(
        basic_lite(),
        num_hidden_layers=3,
        hidden_size=128,
        batch_size=128,
        use_fixed_batch_size=True,
        learning_rate_constant=0.01,
    )
