"""A SavedModel with the search inside, which needs nothing but TensorFlow.

`serving_default` is T2T's. `arrays` takes a padded batch, and `text` takes strings where
`text_graphs` can read and spell them.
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
from t2t_lite.exporters import checking, text_graphs
from t2t_lite.inference.codec import Codec
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine, in_the_graph
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import is_all_ours
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching

__all__: list[str] = []

Tensors = dict[str, tf.Tensor]

_SAMPLES_AT_ONCE = 32
_STRINGS = tf.TensorSpec([None], tf.string)


def write(model: T2TModel, settings: Any, folder: Path) -> None:
    problem, source = model.problem_hparams, model.problem_hparams.source
    arrays = signature(problem, [source])
    root = tf.Module()
    root.weights = [weight.value for weight in named_weights(model).values()]
    root.reader = text_graphs.reader(problem)
    speller = text_graphs.speller(problem) if settings._searched == 1 else None
    extra_length = Codec(problem, model.hparams).extra_length_for(settings)

    @tf.function(input_signature=[arrays], autograph=not is_all_ours(model))
    def search(features: Tensors) -> Tensors:
        options = in_the_graph(settings) | {"alpha": settings.alpha}
        return model.infer(features, extra_length, draws=model._greedily, **options)

    def from_examples(input: tf.Tensor) -> Tensors:
        parsed = tf.io.parse_example(input, {source: tf.io.RaggedFeature(tf.int64)})
        return search({source: _padded(parsed[source])})

    def from_arrays(**features: tf.Tensor) -> Tensors:
        found = search(features)
        return found | ({"text": speller(found["outputs"])} if speller else {})

    def from_text(text: tf.Tensor) -> Tensors:
        lines = text_graphs.stripped(text)
        found = from_arrays(**{source: _padded(root.reader(lines))})
        return {"text": tf.where(lines == "", "", found["text"]), "scores": found["scores"]}

    signatures = {"arrays": _traced(from_arrays, **arrays)}
    has_ids = not problem.feature(source).step_shape
    signatures["serving_default"] = (
        _traced(from_examples, input=_STRINGS) if has_ids else signatures["arrays"]
    )
    if root.reader and speller:
        signatures["text"] = _traced(from_text, text=_STRINGS)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)
    beside = folder / "assets.extra"
    beside.mkdir()
    described = json.dumps(save_problem(problem, beside), indent=2)
    (beside / "problem.json").write_bytes(f"{described}\n".encode())


def _traced(function: Callable, **specs: tf.TensorSpec) -> Any:
    named = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in specs.items()}
    return tf.function(function, autograph=False).get_concrete_function(**named)


def _padded(rows: tf.RaggedTensor) -> tf.Tensor:
    """With one column at least, as a batch of empty prompts has none."""
    ids = tf.cast(rows.to_tensor(), tf.int32)
    return tf.pad(ids, [[0, 0], [0, tf.maximum(1 - tf.shape(ids)[1], 0)]])


def compare(
    model: T2TModel, settings: DecodeSettings, folder: Path, samples: checking.Samples
) -> checking.Agreement:
    """Loads the folder, and calls its default signature."""
    problem, source, runner = (
        model.problem_hparams,
        model.problem_hparams.source,
        TensorFlowEngine(model),
    )
    try:
        loaded = tf.saved_model.load(str(folder))
    except (RuntimeError, ValueError) as error:
        raise UserError(f"TensorFlow cannot load what it has saved: {error}") from None
    theirs: list[list[Hypothesis]] = []
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        rows = samples[start : start + _SAMPLES_AT_ONCE]
        given: dict[str, Any] = batching.pad([{source: row} for row in rows])
        if not problem.feature(source).step_shape:
            given = {"input": [tfrecord.serialize({source: np.asarray(row)}) for row in rows]}
        found = loaded.signatures["serving_default"](
            **{n: tf.constant(x) for n, x in given.items()}
        )
        ids, scores = (found[name].numpy() for name in ("outputs", "scores"))
        if settings._searched == 1:
            ids, scores = ids[:, None], scores[:, None]
        theirs += map(runner.hypotheses, ids.tolist(), scores.tolist(), map(len, rows))
    extra_length = Codec(problem, model.hparams).extra_length_for(settings)
    return checking.agreement(runner.search(samples, settings, extra_length), theirs)
