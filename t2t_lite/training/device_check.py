"""Checks a device against the CPU, and times it: what `t2t-check-device` does."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from t2t_lite import machine, registry
from t2t_lite.data_generators.problem_hparams import ModalityType, ProblemHParams
from t2t_lite.errors import UnknownNameError
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.predictor import Predictor
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.optimizers.optimizer import Gradients
from t2t_lite.pipeline import batching
from t2t_lite.training.config import RuntimeConfig
from t2t_lite.training.step import TrainStep

__all__ = ["Finding", "check_device"]

_MODEL = "num_hidden_layers=2,hidden_size=256,filter_size=1024,num_heads=4,batch_size=2048"
_NO_DROPOUT = {"layer_prepostprocess_dropout": 0, "attention_dropout": 0, "relu_dropout": 0}
_VOCAB_SIZE, _MAX_LENGTH, _LINES_DECODED = 4096, 32, 4
# A recent GPU rounds the factors of float32 products to ten bits.
_TOLERANCES = {"float32": 0.02, "float16": 0.05, "bfloat16": 0.15}


class Finding(NamedTuple):
    """The result for one precision and XLA setting. Errors are relative to float32 on the CPU."""

    device: str
    precision: str
    xla_compile: bool
    loss_error: float
    gradient_error: float
    decoding_error: float  # Of the scores that beam search reports for its outputs.
    target_tokens_per_second: float

    @property
    def agrees(self) -> bool:
        errors = self.loss_error, self.gradient_error, self.decoding_error
        return all(error < _TOLERANCES[self.precision] for error in errors)


def check_device(
    device: str | None = None,
    precision: str | None = None,
    xla_compile: bool | None = None,
    hparams: str = "",
    seconds: float = 3.0,
) -> Iterator[Finding]:
    """Trains and decodes with a Transformer of random weights, on random ids.

    Args:
        device: Such as `GPU:1`. The default is the first GPU, or else the CPU.
        precision: The default is each one that the device has instructions for.
        xla_compile: The default is without, and on a GPU also with.
        hparams: Changes to the model's size or its batch.
        seconds: How long each combination is timed.
    """
    names = [found.name.removeprefix("/device:") for found in tf.config.list_logical_devices()]
    device = device.upper() if device else "GPU:0" if "GPU:0" in names else "CPU:0"
    if device not in names:
        raise UnknownNameError("device", device, names)
    is_gpu = device.startswith("GPU")
    native = ["float32", *["float16"] * is_gpu, machine.resolve_precision("auto")]
    precisions = [machine.resolve_precision(precision)] if precision else dict.fromkeys(native)
    compiling = [False, *[True] * is_gpu] if xla_compile is None else [xla_compile]
    reference = _Reference(hparams)
    # The replicas' threads would compute on the default device.
    replicas = None if names == ["CPU:0"] else 1
    for each, xla in itertools.product(precisions, compiling):
        with tf.device(device):
            model = _build_model(hparams, each)
            step = TrainStep(model, 0, RuntimeConfig(each, xla, replicas=replicas))
            errors = *reference.training_errors(step), reference.decoding_error(model)
            speed = _measure_speed(step, reference.batch, seconds)
        yield Finding(device, each, xla, *errors, speed)


class _Reference:
    """The model on the CPU in float32, run eagerly, with no KV cache or fused loss."""

    def __init__(self, hparams: str) -> None:
        with tf.device("CPU:0"):
            self._model = _build_model(hparams, "float32")
            self.batch = _random_batch(max(self._model.hparams.batch_size // _MAX_LENGTH, 1))
            weights = {name: w.value for name, w in named_weights(self._model).items()}
            with tf.GradientTape() as tape:
                loss = self._model(self.batch, training=True)[1]["training"]
            self._loss, self._gradient = float(loss), _flatten(tape.gradient(loss, weights))

    def training_errors(self, step: TrainStep) -> tuple[float, float]:
        metrics, gradients = step.gradients([self.batch], 0)
        gradient_error = _relative_error(_flatten(gradients[0]), self._gradient)
        return _relative_error(metrics.loss, self._loss), gradient_error

    def decoding_error(self, model: T2TModel) -> float:
        rows = [row[row > 0].tolist() for row in self.batch["inputs"][:_LINES_DECODED]]
        engine = TensorFlowEngine(model)
        engine.replicas.count = 1
        settings = DecodeSettings(beam_size=4, alpha=0, min_length=12, extra_length=12)
        found = [beams[0] for beams in engine.search(rows, Predictor(engine).resolve(settings))]
        written = [[*beam.ids, *[1] * (not beam.is_cut)] for beam in found]
        pairs = zip(rows, written, strict=True)
        batch = batching.pad([{"inputs": given, "targets": ids} for given, ids in pairs])
        with tf.device("CPU:0"):
            loss = float(self._model(batch)[1]["training"])
        return _relative_error(sum(beam.score for beam in found), -loss * sum(map(len, written)))


def _build_model(changes: str, precision: str) -> T2TModel:
    hparams = registry.hparams("transformer_lite").parse(_MODEL).parse(changes)
    # A start id makes the search avoid padding, which random weights have not learnt to.
    hparams.override_from_dict(_NO_DROPOUT | {"clip_grad_norm": 0, "decoder_start_id": 1})
    features = "inputs", "targets"
    problem = ProblemHParams(
        dict.fromkeys(features, ModalityType.SYMBOL), dict.fromkeys(features, _VOCAB_SIZE)
    )
    keras.utils.set_random_seed(0)
    return build_model("transformer", hparams, problem, precision)


def _random_batch(rows: int) -> batching.Batch:
    generator = np.random.default_rng(0)

    def row() -> np.ndarray:
        return generator.integers(
            2, _VOCAB_SIZE, generator.integers(_MAX_LENGTH // 2, _MAX_LENGTH + 1)
        )

    return batching.pad([{"inputs": row(), "targets": row()} for _ in range(rows)])


def _measure_speed(step: TrainStep, batch: batching.Batch, seconds: float) -> float:
    step([batch], 0.0, 0)
    targets, started = 0, time.perf_counter()
    while not targets or time.perf_counter() - started < seconds:
        targets += step([batch], 0.0, 0).targets
    return targets / (time.perf_counter() - started)


def _flatten(gradients: Gradients) -> np.ndarray:
    dense = (tf.convert_to_tensor(gradients[name]) for name in sorted(gradients))
    return np.concatenate([gradient.numpy().ravel() for gradient in dense])


def _relative_error(found: float | np.ndarray, wanted: float | np.ndarray) -> float:
    return float(np.linalg.norm(np.subtract(found, wanted)) / np.linalg.norm(wanted))
