"""Builds a registered model, and checks a new body for the commonest mistakes."""

import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import precision_scope, state_weights, sublayers
from t2t_lite.layers.batch_norm import BatchNorm
from t2t_lite.layers.capabilities import is_graph_safe
from t2t_lite.layers.experts.parallelism import experts_on
from t2t_lite.models.lora import apply_lora_and_freeze
from t2t_lite.models.signatures import trial_batch
from t2t_lite.models.t2t_model import T2TModel

__all__ = ["build_model"]

_log = logging.getLogger(__name__)


def build_model(
    name: str,
    hparams: HParams,
    problem_hparams: ProblemHParams,
    precision: str = "float32",
    expert_devices: Sequence[str] = (),
) -> T2TModel:
    """Builds the named model and its weights. It computes in float32, bfloat16 or float16.

    Any experts are sharded over `expert_devices`.
    """
    if keras.backend.backend() != "tensorflow":
        raise UserError("Keras is set to another back end. Set KERAS_BACKEND=tensorflow.")
    cls = registry.model(name)
    if not issubclass(cls, T2TModel) or (cls.body, cls.call) == (T2TModel.body, T2TModel.call):
        raise UserError(f"The model {name} must extend T2TModel and define body.")
    with experts_on(expert_devices):
        return instantiate(cls, hparams, problem_hparams, precision, name)


def instantiate(
    cls: type[T2TModel],
    hparams: HParams,
    problem: ProblemHParams,
    precision: str = "float32",
    name: str = "",
) -> T2TModel:
    """Builds a model of this class, with its weights, its LoRA adapters and its frozen parts."""
    with precision_scope(precision):
        model = cls(hparams, problem)
        parts = filter(None, [model, model.input_modality, model.target_modality])
        is_declared = all(is_graph_safe(type(part)) for part in parts)
        if not (is_declared and all(layer.built for layer in sublayers(model).values())):
            _trial_run(model, name or cls.__name__)
        apply_lora_and_freeze(model)
    return model


def may_run_as_replicas(name: str | None) -> bool:
    """Returns whether the named model is known to be stateless, without building it.

    Any modality that a user has registered may become part of the model, so those count too.
    """
    modalities = registry.MODALITIES
    classes = [modalities[each] for each in modalities.names() if not modalities.is_built_in(each)]
    classes += [registry.model(name)] if name else []
    return all(isinstance(x, type) and is_graph_safe(x, ("__init__", "build")) for x in classes)


def has_mutable_state(model: T2TModel) -> bool:
    """Returns whether a forward pass may write to a weight, as Keras's batch norm does.

    Frozen weights are not state. Nor are our `BatchNorm`'s, which the training step updates.
    """
    layers = sublayers(model).values()
    return any(state_weights(layer) for layer in layers if not isinstance(layer, BatchNorm))


def _trial_run(model: T2TModel, name: str) -> None:
    """Runs the model once, so that Keras layers build their weights, and checks its causality."""
    made: list[tf.Variable] = []

    def record(make: Any, **arguments: Any) -> tf.Variable:
        made.append(make(**arguments))
        return made[-1]

    with tf.variable_creator_scope(record):
        logits, _ = model(trial_batch(model.problem_hparams))
    owned = {id(variable.value) for variable in model.variables}
    if any(variable.trainable and id(variable) not in owned for variable in made):
        raise UserError(
            f"The body of {name} makes layers each time it runs, so they would never be trained. "
            "Make them in __init__, as attributes."
        )
    if not np.allclose(logits[0, :2], logits[1, :2], atol=1e-3):
        _log.warning(
            "The body of %s sees later targets than it will have when decoding. Make it causal.",
            name,
        )
