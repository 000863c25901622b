"""A run made ready to train: new, warm-started, or resumed from its directory."""

import dataclasses
import logging
import shutil

import keras
import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators import vocabularies
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model
from t2t_lite.optimizers.schedules import schedule
from t2t_lite.pipeline.examples import Examples
from t2t_lite.pipeline.training_batches import TrainingBatches
from t2t_lite.store import checkpoint
from t2t_lite.store.model_dir import ModelDir, ModelSettings
from t2t_lite.training import automatic
from t2t_lite.training.budget import Budget
from t2t_lite.training.progress import Progress
from t2t_lite.training.step import TrainStep

__all__: list[str] = []

AUTOMATIC_SET = "transformer_lite"

# The hparams that leave the weights, the optimizer's slots and their meaning as they are.
_MAY_CHANGE = (
    r"learning_rate.*|.*dropout|label_smoothing|weight_decay|clip_grad_norm|optimizer_.*|"
    r"batch_size|use_fixed_batch_size|(min|max)_.*length.*|length_bucket_step|"
    r"eval_drop_long_sequences|sampling_.*|decode_alpha"
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user has asked for. None leaves a choice to the directory, or to us."""

    model: str | None
    hparams_set: str | None
    hparams: str
    random_seed: int | None
    precision: str
    warm_start_from: ModelDir | None


class Run:
    """The model, its batches, its step and its progress. Nothing is written before `begin`.

    Attributes:
        chosen: The hparams that were chosen automatically or given, for a new run.
    """

    def __init__(
        self,
        directory: ModelDir,
        data: StoredData,
        request: Request,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self.directory, self.data, self.progress = directory, data, progress
        self.chosen: automatic.Choice = {}
        origin = directory if progress.step else request.warm_start_from
        stored = origin.read_settings() if origin else None
        if origin and stored and (progress.step or not request.hparams_set):
            may_change = _MAY_CHANGE if progress.step else f"{_MAY_CHANGE}|optimizer"
            hparams = stored.overridden(origin.path, request.hparams, may_change)
        else:
            hparams = registry.hparams(request.hparams_set or AUTOMATIC_SET).parse(request.hparams)
        problem = data.problem_hparams(hparams)
        examples = Examples(data, DatasetSplit.TRAIN, problem, hparams)
        if origin:
            data.check_ids_against(origin)
        elif not request.hparams_set and len(examples):
            given = hparams.parsed(request.hparams)
            self.chosen = automatic.choose(
                examples.lengths, problem, budget, request.precision, given
            )
            hparams.override_from_dict(self.chosen)

        usual_model = "transformer_encoder" if problem.is_classification else "transformer"
        seed = stored.random_seed if stored and progress.step else request.random_seed or 0
        self.settings = ModelSettings(
            model=request.model or (stored.model if stored else usual_model),
            hparams_set=request.hparams_set or (stored.hparams_set if stored else AUTOMATIC_SET),
            hparams=hparams.values(),
            problem=data.problem_name,
            problem_hparams={},
            data_fingerprint=data.fingerprint,
            random_seed=seed,
        )
        self._build(hparams, problem, examples, request.precision)
        if origin:
            self._restore(origin)

    def _build(
        self, hparams: HParams, problem: ProblemHParams, examples: Examples, precision: str
    ) -> None:
        seed = self.settings.random_seed
        registry.OPTIMIZERS.check(hparams.optimizer)
        self.batches = TrainingBatches(examples, hparams, seed)
        self.learning_rate = schedule(hparams)
        self.batches_per_step = max(hparams.optimizer_multistep_accumulate_steps, 1)
        keras.utils.set_random_seed(seed % 2**32)
        self.model = build_model(self.settings.model, hparams, problem, precision)
        self.step = TrainStep(self.model, seed)
        self._weights = named_weights(self.model)
        if self.progress.position and self.progress.batches_per_epoch != len(self.batches):
            self.progress.epoch, self.progress.position = self.progress.epoch + 1, 0
        self.progress.batches_per_epoch = len(self.batches)

    def _restore(self, origin: ModelDir) -> None:
        if self.progress.step:
            path = origin.checkpoint_path(self.progress.step)
            checkpoint.restore(path, "optimizer", self.step.slots)
        else:
            path = origin.best_checkpoint()
        checkpoint.restore(path, "model", self._weights)
        _log.info("%s from %s", "Resuming" if self.progress.step else "Warm start", path)

    def begin(self) -> None:
        """Writes the vocabularies, and then the settings that make the directory a model's."""
        self.directory.path.mkdir(parents=True, exist_ok=True)
        stored = self.model.problem_hparams.store(self.directory.path)
        if any(map(vocabularies.is_custom, stored["vocabulary"].values())):
            for path in self.data.path.glob("vocab.*"):  # The user's class will look for them.
                if path.resolve() != (self.directory.path / path.name).resolve():
                    shutil.copyfile(path, self.directory.path / path.name)
        self.directory.write_settings(dataclasses.replace(self.settings, problem_hparams=stored))

    def save(self, keep_last: int) -> None:
        """Writes a checkpoint, and removes those that are neither recent nor the best."""
        groups = {
            "model": {name: weight.numpy() for name, weight in self._weights.items()},
            "optimizer": {name: slot.numpy() for name, slot in self.step.slots.items()},
        }
        if not all(np.isfinite(weight).all() for weight in groups["model"].values()):
            raise self.diverged(self.progress.step, "a weight")
        path = self.directory.checkpoint_path(self.progress.step)
        checkpoint.write(path, groups, self.progress.to_json())
        self.directory.prune(keep_last, self.progress.best_step)

    def diverged(self, step: int, what: str) -> UserError:
        saved = self.directory.steps()
        kept = f"the checkpoint of step {saved[-1]} is sound" if saved else "nothing was saved"
        return UserError(
            f"At step {step} {what} became NaN or infinite, so training stops; {kept}. Lower the "
            "learning rate, set clip_grad_norm, or use --precision=float32."
        )
