"""Makes a registered model ready to run, and checks what a new body most often gets wrong."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import precision_scope, sublayers
from t2t_lite.layers.experts.parallelism import experts_on
from t2t_lite.models.adaptation import adapt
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
    """The named model with all its weights made, computing in float32, bfloat16 or float16.

    Any experts are dealt over `expert_devices`.
    """
    if keras.backend.backend() != "tensorflow":
        raise UserError("Keras is set to another back end. Set KERAS_BACKEND=tensorflow.")
    cls = registry.model(name)
    if not issubclass(cls, T2TModel) or cls.body is T2TModel.body:
        raise UserError(f"The model {name} must extend T2TModel and define body.")
    with experts_on(expert_devices):
        return prepared(cls, hparams, problem_hparams, precision, name)


def prepared(
    cls: type[T2TModel],
    hparams: HParams,
    problem: ProblemHParams,
    precision: str = "float32",
    name: str = "",
) -> T2TModel:
    with precision_scope(precision):
        model = cls(hparams, problem)
        if not is_all_ours(model):  # Ours make their weights in `__init__`.
            _try_out(model, name or cls.__name__)
        adapt(model)
    return model


def compiled(model: T2TModel, function: Callable, *signature: Any, xla: bool = False) -> Callable:
    """`function`, which runs the model, as a graph that several threads may call at once."""
    # AutoGraph takes seconds, and our own layers are written so as not to need it.
    autograph = not is_all_ours(model)
    graph = tf.function(function, input_signature=signature, autograph=autograph, jit_compile=xla)
    return graph.get_concrete_function()


def traced_by_structure(function: Callable) -> Callable:
    """A graph for each length of the first argument, a list, and of the lists in it.

    `tf.function` would look at every tensor on every call, and warn of the tracing.
    """
    graphs: dict[tuple, Callable] = {}
    lock = threading.Lock()

    def call(parts: list, other: Any) -> Any:
        key = *map(len, parts), None if tf.is_tensor(other) else other
        with lock:
            if key not in graphs:
                graph = tf.function(function, autograph=False)
                graphs[key] = graph.get_concrete_function(parts, other)
        return graphs[key](parts, other)

    return call


def is_all_ours(model: T2TModel) -> bool:
    return all(type(x).__module__.startswith("t2t_lite.") for x in sublayers(model).values())


def _try_out(model: T2TModel, name: str) -> None:
    """Runs the body once, which makes Keras layers build their weights."""
    made: list[tf.Variable] = []

    def note(make: Any, **arguments: Any) -> tf.Variable:
        made.append(make(**arguments))
        return made[-1]

    with tf.variable_creator_scope(note):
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
