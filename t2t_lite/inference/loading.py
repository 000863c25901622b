"""Opens a model directory."""

import logging
from pathlib import Path

from t2t_lite import machine, registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.inference.model import Model
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.store import checkpoint
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__: list[str] = []

_MAY_CHANGE = r"sampling_.*|decode_alpha|max_(.*_seq_)?length|eval_drop_long_sequences"

_log = logging.getLogger(__name__)


def load(
    output_dir: StrPath, checkpoint_path: StrPath | None, precision: str, hparams: str
) -> Model:
    """See `t2t_lite.load`."""
    return Model(restore(ModelDir(output_dir), checkpoint_path, precision, hparams))


def restore(
    directory: ModelDir, checkpoint_path: StrPath | None, precision: str, overrides: str
) -> T2TModel:
    """The directory's model, with the weights of the given checkpoint or else the best one."""
    settings = directory.read_settings()
    path = Path(checkpoint_path).expanduser() if checkpoint_path else directory.best_checkpoint()
    hparams = settings.overridden(directory.path, overrides, _MAY_CHANGE)

    def custom_encoders() -> dict:
        """Only an encoder class of the user's own needs the problem's code."""
        return registry.problem(settings.problem).get_hparams(hparams, directory.path).vocabulary

    problem_hparams = ProblemHParams.load(settings.problem_hparams, directory.path, custom_encoders)
    precision = machine.resolve_precision(precision)
    model = build_model(settings.model, hparams, problem_hparams, precision)
    checkpoint.restore(path, "model", named_weights(model))
    _log.info("Loaded %s", path)
    return model
