"""Converts a trained model to a model directory, as `t2t-import` does."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.importers import hub, opening
from t2t_lite.importers.pretrained import Options, Pretrained
from t2t_lite.store import checkpoint, new_folder, remote
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__ = ["import_model"]

_log = logging.getLogger(__name__)


def import_model(source: StrPath, output_dir: StrPath, **options: Any) -> None:
    """Converts a model. The directory appears only once it is complete.

    Args:
        source: A T2T output directory or checkpoint; the name or folder of a model from the
            Hugging Face hub; or a model directory of ours, whose LoRA adapters are then merged.
        output_dir: A new or empty folder.
        **options: Those of `t2t_lite.load`.
    """
    new_folder.check(output_dir, "--output_dir")
    write_model(_read(source, Options(**options)), output_dir)


def write_model(found: Pretrained, output_dir: StrPath) -> None:
    with new_folder.create(output_dir, "--output_dir") as temporary:
        count = _write(found, ModelDir(temporary))
    state = f", with the optimizer's state at step {found.step:,}" if found.slots else ""
    _log.info("%s has %s parameters%s.", output_dir, f"{count:,}", state)


def _read(source: StrPath, options: Options) -> Pretrained:
    directory = ModelDir.open(source)
    if directory.is_t2t_checkpoint() or directory.settings_path.exists():
        return opening.open_model(source, options)
    name = str(directory.path if remote.is_remote(source) else source)
    return opening.apply_options(hub.read(name, options), options, options.hparams)


@dataclasses.dataclass
class _LazySlot:
    """An optimizer slot that is loaded only when the checkpoint writer reaches it."""

    read: Callable[[], np.ndarray]
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self.read().reshape(self.shape)


def _write(found: Pretrained, directory: ModelDir) -> int:
    """Writes the directory, and returns the number of parameters. Building checks their shapes."""
    from t2t_lite.layers.base import named_weights

    weights = named_weights(found.build())
    if bad := [name for name, weight in weights.items() if not np.isfinite(weight.numpy()).all()]:
        raise UserError(
            f"{found.origin} has NaN or infinity in {bad[0]}. Use an earlier checkpoint."
        )
    slots = {
        n: _LazySlot(read, weights[n.rpartition("/")[0]].shape) for n, read in found.slots.items()
    }
    step = found.step if slots else 0
    groups = {"model": weights, "optimizer": slots}
    checkpoint.write(directory.checkpoint_path(step), groups, {"step": step})
    found.write_settings(directory)
    return sum(int(np.prod(weight.shape)) for weight in weights.values())
