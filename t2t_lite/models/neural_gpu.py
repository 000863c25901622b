"""The Neural GPU (Kaiser and Sutskever, 2016), which learns algorithms."""

import numpy as np
import tensorflow as tf

from t2t_lite import hparam_specs, registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.decoding.search import State
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.attention import mask_value
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.initializers import kernel_initializer
from t2t_lite.layers.recurrent import ConvolutionalGru, scan
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.basic_hparams import basic_lite, basic_params1, override
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.special_tokens import EOS_ID


@registry.register_model
@graph_safe
class NeuralGPU(T2TModel):
    """Convolutional GRU layers, applied to the embedded inputs once per input token.

    The final state gives all outputs at once, so they cannot be longer than the inputs.
    """

    abilities = Abilities(
        writes=("text", "steps", "one"),
        needs_inputs=True,
        takes_xla=False,
        is_bounded=True,
        any_width=(),
    )
    usual_hparams_set = "neural_gpu_lite"

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        assert self.input_modality is not None
        if problem_hparams.is_autoregressive and (
            self.prepends_inputs or not self.input_modality.keeps_length
        ):
            raise UserError(
                "neural_gpu writes one id for each step of its inputs, which this modality or "
                "prepend_mode changes. Use --model=transformer."
            )
        size = hparams.kernel_height, hparams.kernel_width
        initializer = kernel_initializer(hparams.initializer, hparams.initializer_gain)
        is_diagonal = hparams.diagonal_gates
        self.layers = [
            ConvolutionalGru(hparams.hidden_size, size, initializer, is_diagonal, f"layer_{i}")
            for i in range(hparams.num_hidden_layers)
        ]
        self.dropout = Dropout(hparams.dropout)

    def check_lengths(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        super().check_lengths(inputs, targets)
        if longer := np.count_nonzero(targets > inputs):
            raise UserError(
                f"neural_gpu writes no more than it reads, and {longer:,} examples have longer "
                "targets than inputs. Use --model=transformer."
            )

    def recur(self, state: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Runs the recurrence from an initial state, `[batch, length, width, depth]`.

        A row takes a step for each of its own positions, and its padding stays zero.
        """
        real = tf.cast(mask, state.dtype)[:, :, None, None]

        def step(is_running: tf.Tensor, old: tf.Tensor) -> tuple[None, tf.Tensor]:
            new = self.dropout(old, **({"training": True} if training else {}))
            for layer in self.layers:
                new = layer(new) * real
            return None, tf.where(is_running[:, None, None, None], new, old)

        return scan(step, mask, state * real)[1]

    def _outputs(self, features: Features) -> tf.Tensor:
        return self.recur(features["inputs"][:, :, None], features["inputs_mask"])[:, :, 0]

    def body(self, features: Features) -> tf.Tensor:
        outputs = self._outputs(features)
        if not self.problem_hparams.is_autoregressive:
            return outputs
        length = tf.shape(features["targets"])[1]
        return tf.pad(outputs, [[0, 0], [0, length], [0, 0]])[:, :length]

    def start_decoding(self, features: Features) -> State:
        """Computes all logits at once. Past the end of a row's inputs, only EOS is possible."""
        embedded = self.bottom(features)
        logits = self.top(self._outputs(embedded), embedded)
        ending = tf.one_hot(EOS_ID, logits.shape[2], 0.0, mask_value(tf.float32))
        mask = tf.pad(embedded["inputs_mask"], [[0, 0], [0, 1]])[:, :, None]
        return State(tf.where(mask, tf.pad(logits, [[0, 0], [0, 1], [0, 0]]), ending), ())

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        logits = state.shared[:, tf.minimum(position, tf.shape(state.shared)[1] - 1)]
        return tf.repeat(logits[:, None], ids.shape[1], axis=1), state


def _with_own_hparams(hparams: HParams) -> HParams:
    return HParams(**hparams.values(), **hparam_specs.defaults("neural_gpu"))


@registry.register_hparams
def neural_gpu() -> HParams:
    """T2T's Neural GPU."""
    return override(
        _with_own_hparams(basic_params1()),
        batch_size=1024,
        hidden_size=256,
        num_hidden_layers=1,
        dropout=0.1,
        label_smoothing=0.0,
        initializer_gain=1.0,
        clip_grad_norm=10.0,
        weight_decay=0.0,
        learning_rate=0.02,
        learning_rate_decay_scheme="exp",
        learning_rate_warmup_steps=3000,
    )


@registry.register_hparams
def neural_gpu_lite() -> HParams:
    """Narrow, with diagonal gates and Muon: it learns binary addition in minutes."""
    return override(
        _with_own_hparams(basic_lite()),
        diagonal_gates=True,
        batch_size=768,
        hidden_size=48,
        num_hidden_layers=1,
        label_smoothing=0.0,
        min_length_bucket=4,
        length_bucket_step=1.1,
    )
