"""The engine that evaluates a model while it trains."""

from collections.abc import Callable
from pathlib import Path

from t2t_lite.importers.pretrained import Pretrained, imported_settings
from t2t_lite.inference.engines.engine import Engine
from t2t_lite.inference.engines.numpy_engine import NumpyEngine
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.numpy_models.building import unsupported_part
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.training.worker import Worker

_MAX_WIDTH_FOR_NUMPY = 256  # A wider model's run is long enough to repay TensorFlow's compilation.


def engine_for_evaluation(worker: Worker) -> tuple[Engine, Callable[[], None]]:
    """Returns an engine, and a function that brings its weights up to date with the worker's."""
    plan, model, hparams = worker.plan, worker.model, worker.plan.hparams
    if worker.placement.is_one_cpu and not hparams.lora_rank:
        settings = imported_settings(plan.model, plan.hparams_set, hparams, plan.data.problem_name)
        weights = {name: weight.numpy for name, weight in named_weights(model).items()}
        live = Pretrained(Path("The model in training"), settings, plan.problem, weights)
        if not unsupported_part(live) and hparams.hidden_size <= _MAX_WIDTH_FOR_NUMPY:
            engine = NumpyEngine(live)
            engine.hparams = hparams  # The trainer reports those that nothing has read.
            return engine, engine.forget_weights
    if not worker.placement.parameter_servers:
        return TensorFlowEngine(model), lambda: None

    # Decoding would otherwise fetch every weight from its server for every token.
    local = build_model(plan.model, hparams, plan.problem, model.compute_dtype)

    def fetch() -> None:
        for own, remote in zip(local.weights, model.weights, strict=True):
            own.assign(remote.value)

    return TensorFlowEngine(local), fetch
