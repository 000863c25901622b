"""A run made ready to train, and its checkpoints."""

import contextlib
import shutil
from collections.abc import Iterator

import numpy as np

from t2t_lite.data_generators.encoders import vocabularies
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.layers.base import named_weights
from t2t_lite.models.building import build_model, is_all_ours
from t2t_lite.optimizers.schedules import schedule
from t2t_lite.store import checkpoint, remote
from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training.distribution.placement import Placement
from t2t_lite.training.execution import Execution
from t2t_lite.training.progress import DivergedError, Progress
from t2t_lite.training.setup import upcycling, warm_start
from t2t_lite.training.setup.planning import Plan
from t2t_lite.training.work import Work

__all__: list[str] = []


class Run(Work):
    """The leader's work, which has a model directory. Nothing is written before `begin`.

    Attributes:
        evaluated: The model to evaluate, once `prepare_evaluation` has been called.
    """

    def __init__(
        self,
        plan: Plan,
        directory: ModelDir,
        data: StoredData,
        progress: Progress,
        execution: Execution,
        where: Placement,
    ) -> None:
        self.directory, self.data, self.learning_rate = directory, data, schedule(plan.hparams)
        super().__init__(plan, progress, execution, where)
        self.evaluated = self.model
        if where.cluster.servers:  # A search would fetch every weight for every token.
            self.evaluated = build_model(
                plan.model, plan.hparams, plan.problem, execution.precision
            )
        weights = named_weights(self.model)
        if plan.weights is not None:
            old = {n: w for n, w in weights.items() if progress.step or "/lora_" not in n}
            if plan.has_new_head:
                old = {n: w for n, w in old.items() if not n.startswith(warm_start.HEAD)}
            if plan.adds_experts:
                plan.weights = upcycling.weights_for(old, plan.weights)
            checkpoint.assign(plan.weights, old, "The model to start from")
            plan.weights = None  # That closes its file.
        if progress.step:
            path = directory.checkpoint_path(progress.step)
            checkpoint.assign(checkpoint.read(path, "optimizer"), self.step.slots, path)
            self.step.swap_averages()
        # A user's layer may change a weight that is not trained, as batch normalisation does.
        is_fixed = is_all_ours(self.model)
        still = {name: w for name, w in weights.items() if name not in self.step.statistics}
        self._frozen = {name: w for name, w in still.items() if is_fixed and not w.trainable}
        self._changing = {name: w for name, w in weights.items() if name not in self._frozen}
        self.take_leaders_weights()

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the model has the averages of its weights, if it keeps any."""
        self.step.swap_averages()
        yield
        self.step.swap_averages()

    def prepare_evaluation(self) -> None:
        if self.evaluated is not self.model:
            for local, held in zip(self.evaluated.weights, self.model.weights, strict=True):
                local.assign(held.value)

    def begin(self) -> None:
        """Writes the vocabularies and the frozen weights, and then the settings."""
        directory = self.directory
        directory.path.mkdir(parents=True, exist_ok=True)
        settings = self.plan.settings(self.data, directory)
        if any(map(vocabularies.is_custom, settings.problem_hparams["vocabulary"].values())):
            for path in self.data.path.glob("vocab.*"):  # The user's class will look for them.
                if path.resolve() != (directory.path / path.name).resolve():
                    shutil.copyfile(path, directory.path / path.name)
        if not self.progress.step:
            directory.frozen_path.unlink(missing_ok=True)
            if self._frozen:
                checkpoint.write(directory.frozen_path, {"model": self._frozen}, {})
        directory.write_settings(settings)

    def save(self, keep_last: int) -> None:
        """Writes a checkpoint, and removes those that are neither recent nor the best."""
        if not all(np.isfinite(weight.numpy()).all() for weight in self._changing.values()):
            raise self.diverged(self.progress.step, "a weight")
        path = self.directory.checkpoint_path(self.progress.step)
        self.progress.loss_scale = self.step.loss_scale.value
        groups = {"model": self._changing, "optimizer": self.step.slots}
        checkpoint.write(path, groups, self.progress.to_json())
        self.directory.prune(keep_last, self.progress.best_step)
        remote.publish(self.directory.path)

    def diverged(self, step: int, what: str) -> DivergedError:
        saved = self.directory.steps()
        kept = f"the checkpoint of step {saved[-1]} is sound" if saved else "nothing was saved"
        return DivergedError(
            f"At step {step} {what} became NaN or infinite, so training stops; {kept}. Lower the "
            "learning rate, set clip_grad_norm, or use --precision=float32."
        )
