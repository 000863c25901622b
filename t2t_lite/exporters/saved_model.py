"""A SavedModel with the search inside, which needs nothing but TensorFlow.

`serving_default` is T2T's. `arrays` takes a padded batch, and `text` takes strings where
`text_graphs` can tokenize and detokenize them.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import save_problem
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.errors import UserError
from t2t_lite.exporters import text_graphs, verification
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine, infer, static_options
from t2t_lite.inference.settings import SearchConfig
from t2t_lite.layers.base import named_weights
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.models.tracing import needs_autograph
from t2t_lite.pipeline import batching

Tensors = dict[str, tf.Tensor]

_BATCH_SIZE = 32
_STRINGS = tf.TensorSpec([None], tf.string)


def write(model: T2TModel, config: SearchConfig, folder: Path) -> None:
    problem, source = model.problem_hparams, model.problem_hparams.source
    arrays = signature(problem, [source])
    root = tf.Module()
    root.weights = [weight.value for weight in named_weights(model).values()]
    root.tokenize = text_graphs.tokenizer(problem)
    detokenize = text_graphs.detokenizer(problem) if config.top_beams == 1 else None

    @tf.function(input_signature=[arrays], autograph=needs_autograph(model))
    def search(features: Tensors) -> Tensors:
        options = static_options(config)
        return infer(model, features, config.extra_length, alpha=config.alpha, **options)

    def from_examples(input: tf.Tensor) -> Tensors:
        parsed = tf.io.parse_example(input, {source: tf.io.RaggedFeature(tf.int64)})
        return search({source: _pad(parsed[source])})

    def from_arrays(**features: tf.Tensor) -> Tensors:
        found = search(features)
        return found | ({"text": detokenize(found["outputs"])} if detokenize else {})

    def from_text(text: tf.Tensor) -> Tensors:
        lines = text_graphs.strip(text)
        found = from_arrays(**{source: _pad(root.tokenize(lines))})
        return {"text": tf.where(lines == "", "", found["text"]), "scores": found["scores"]}

    signatures = {"arrays": _trace(from_arrays, **arrays)}
    has_ids = not problem.feature(source).step_shape
    signatures["serving_default"] = (
        _trace(from_examples, input=_STRINGS) if has_ids else signatures["arrays"]
    )
    if root.tokenize and detokenize:
        signatures["text"] = _trace(from_text, text=_STRINGS)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)
    assets = folder / "assets.extra"
    assets.mkdir()
    described = json.dumps(save_problem(problem, assets), indent=2)
    (assets / "problem.json").write_bytes(f"{described}\n".encode())


def _trace(function: Callable, **specs: tf.TensorSpec) -> Any:
    named = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in specs.items()}
    return tf.function(function, autograph=False).get_concrete_function(**named)


def _pad(rows: tf.RaggedTensor) -> tf.Tensor:
    """Pads ragged ids, to at least one column even if all prompts are empty."""
    ids = tf.cast(rows.to_tensor(), tf.int32)
    return tf.pad(ids, [[0, 0], [0, tf.maximum(1 - tf.shape(ids)[1], 0)]])


def verify(
    engine: TensorFlowEngine, config: SearchConfig, folder: Path, samples: verification.Rows
) -> verification.Agreement:
    """Loads the export, and compares its default signature with the engine."""
    source, exported = engine.problem.source, []
    try:
        loaded = tf.saved_model.load(str(folder))
    except (RuntimeError, ValueError) as error:
        raise UserError(f"TensorFlow cannot load what it has saved: {error}") from None
    for start in range(0, len(samples), _BATCH_SIZE):
        rows = samples[start : start + _BATCH_SIZE]
        batch: dict[str, Any] = batching.pad([{source: row} for row in rows])
        if not engine.problem.feature(source).step_shape:
            batch = {"input": [tfrecord.serialize({source: np.asarray(row)}) for row in rows]}
        tensors = {name: tf.constant(x) for name, x in batch.items()}
        exported += engine.to_hypotheses(loaded.signatures["serving_default"](**tensors), rows)
    return verification.agreement(engine.search(samples, config), exported)
