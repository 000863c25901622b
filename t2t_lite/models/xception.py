"""Xception's middle flow (Chollet, 2017). Its entry and exit flows are modalities."""

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import Layer
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.convolution import Pair
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.normalization import LayerNorm
from t2t_lite.layers.xception import Unit
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.basic_hparams import basic_lite, basic_params1, override
from t2t_lite.models.t2t_model import T2TModel


class _Residual(Layer):
    """`dropout(norm(x + y))`, where y comes from three separable units."""

    def __init__(self, depth: int, size: Pair, dropout: float, name: str) -> None:
        super().__init__(name)
        self.units = [
            Unit(depth, depth, f"step_{i}", size=size, is_separable=True) for i in range(3)
        ]
        self.norm, self.dropout = LayerNorm(depth, name="norm"), Dropout(dropout)

    def call(self, x: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        y = x
        for unit in self.units:
            y = unit(y, real)
        return self.dropout(self.norm(x + y))


@registry.register_model
@graph_safe
class Xception(T2TModel):
    """Xception: `num_hidden_layers` residual blocks, which keep the shape of the inputs."""

    abilities = Abilities(
        writes=("one", "steps"),
        needs_inputs=True,
        takes_grids=True,
        any_width=(),
        modalities={"class_label:default": "class_label:class_label_2d"},
    )
    usual_hparams_set = "xception_lite"

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        size = hparams.kernel_height, hparams.kernel_width if self._reads_one_image else 1
        self.blocks = [
            _Residual(hparams.hidden_size, size, hparams.dropout, f"layer_{i}")
            for i in range(hparams.num_hidden_layers)
        ]

    def body(self, features: Features) -> tf.Tensor:
        x, real = features["inputs"], None if self._reads_one_image else features["inputs_mask"]
        for block in self.blocks:
            x = block(x, real)
        return x


@registry.register_hparams
def xception_base() -> HParams:
    """T2T's Xception."""
    return override(
        basic_params1(),
        batch_size=128,
        hidden_size=768,
        num_hidden_layers=8,
        kernel_width=3,
        symbol_dropout=0.2,
        initializer_gain=1.0,
        weight_decay=3.0,
        learning_rate=0.05,
        learning_rate_decay_scheme="exp",
        learning_rate_warmup_steps=3000,
    )


@registry.register_hparams
def xception_lite() -> HParams:
    """A small Xception, for minutes on a CPU."""
    return override(
        basic_lite(),
        batch_size=64,
        use_fixed_batch_size=True,
        hidden_size=96,
        num_hidden_layers=2,
        kernel_width=3,
    )
