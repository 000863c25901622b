"""Folds the batch norms in a file, and checks the result, as `t2t-fold-batch-norm` does."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite import extras
from t2t_lite.errors import UserError
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__ = ["fold_file"]

_BATCH, _SIDE = 2, 64  # For dynamic dimensions.
_TOLERANCE = {2: 0.02, 4: 1e-3, 8: 1e-3}  # Relative to the largest output, by item size.

_log = logging.getLogger(__name__)


def fold_file(source: StrPath, destination: StrPath) -> float:
    """Folds an `.onnx` or `.keras` file. Returns the largest output difference on random inputs."""
    old, new = Path(source).expanduser(), Path(destination).expanduser()
    fold = {".onnx": _fold_onnx, ".keras": _fold_keras}.get(old.suffix.lower())
    if fold is None or new.suffix.lower() != old.suffix.lower():
        raise UserError("Give two .onnx files, or two .keras files. t2t-exporter folds our models.")
    if not old.is_file():
        raise UserError(f"{source} is not a file. Check the path.")
    if new.exists() and new.samefile(old):
        raise UserError(f"That would overwrite the original {source}. Name another file.")
    content, before, after = fold(old)
    difference = 0.0
    for one, other in zip(before, after, strict=True):
        if np.asarray(one).dtype.kind == "f" and np.size(one):
            gap = float(np.abs(np.nan_to_num(one) - np.nan_to_num(other)).max())
            if gap > _TOLERANCE[one.itemsize] * max(np.abs(np.nan_to_num(one)).max(), 1):
                raise UserError(f"Folding changes an output by {gap:.2g}, so nothing is written.")
            difference = max(difference, gap)
    atomic.write_bytes(new, content)
    _log.info("Wrote %s", new)
    return difference


def _random_input(shape: Sequence[Any], dtype: Any) -> np.ndarray:
    sizes = [
        n if isinstance(n, int) and n > 0 else _SIDE if i else _BATCH for i, n in enumerate(shape)
    ]
    return np.random.default_rng(0).uniform(0, 2, sizes).astype(dtype)


def _fold_onnx(path: Path) -> tuple[bytes, list, list]:
    onnx = extras.require("onnx", "onnx", "An ONNX file")
    runtime = extras.require("onnxruntime", "onnx", "An ONNX file")
    from t2t_lite.exporters.folding import onnx_graphs

    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4

    def run(content: bytes) -> list:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        feeds = {x.name: _random_input(x.shape, dtypes[x.name]) for x in session.get_inputs()}
        return session.run(None, feeds)

    try:
        model = onnx.load(path)
        as_dtype = onnx.helper.tensor_dtype_to_np_dtype
        dtypes = {x.name: as_dtype(x.type.tensor_type.elem_type) for x in model.graph.input}
        before = run(model.SerializeToString())
    except Exception as error:  # The errors of onnxruntime share no base class.
        raise _cannot_run_error(path, error) from None
    onnx_graphs.fold(model)
    content = model.SerializeToString()
    return content, before, run(content)


def _fold_keras(path: Path) -> tuple[bytes, list, list]:
    import keras

    from t2t_lite.exporters.folding.keras_models import fold_batch_norms

    def run(model: keras.Model) -> list:
        outputs = model(inputs, training=False)
        return list(map(keras.ops.convert_to_numpy, keras.tree.flatten(outputs)))

    try:
        model = keras.saving.load_model(path, compile=False)
        given = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        inputs = keras.tree.map_structure(lambda x: _random_input(x.shape, x.dtype), given)
        before = run(model)
    except Exception as error:
        raise _cannot_run_error(path, error) from None
    folded = fold_batch_norms(model)
    with tempfile.TemporaryDirectory() as folder:
        folded.save(temporary := Path(folder, "model.keras"))
        after = run(keras.saving.load_model(temporary, compile=False))
        return temporary.read_bytes(), before, after


def _cannot_run_error(path: Path, error: Exception) -> UserError:
    cause = " ".join(str(error).split())
    return UserError(
        f"Cannot run {path} on random inputs, as the check needs ({cause:.200}). Save it again, "
        "with the sizes of its inputs."
    )
