"""What every worker of a run holds: the model, its step, and its share of the batches."""

import concurrent.futures
from collections.abc import Iterator
from typing import Any

import keras

from t2t_lite import registry
from t2t_lite.models.building import build_model
from t2t_lite.pipeline import batching
from t2t_lite.pipeline.batching import Batch
from t2t_lite.pipeline.training_batches import Cursor, TrainingBatches
from t2t_lite.training.distribution.placement import Placement
from t2t_lite.training.execution import Execution
from t2t_lite.training.progress import Progress
from t2t_lite.training.setup.planning import Plan
from t2t_lite.training.step import TrainStep

__all__: list[str] = []


class Work:
    """Synchronous workers must all make theirs at once, and then call `take_leaders_weights`."""

    def __init__(
        self, plan: Plan, progress: Progress, execution: Execution, where: Placement
    ) -> None:
        self.plan, self.progress, self.where = plan, progress, where
        hparams = plan.hparams
        registry.OPTIMIZERS.check(hparams.optimizer)
        self.batches = TrainingBatches(plan.examples, hparams, plan.seed, execution.xla_compile)
        self._batches_per_step = max(hparams.optimizer_multistep_accumulate_steps, 1)
        if progress.position and progress.batches_per_epoch != len(self.batches):
            progress.epoch, progress.position = progress.epoch + 1, 0
        progress.batches_per_epoch = len(self.batches)

        keras.utils.set_random_seed(plan.seed % 2**32)
        with where.making_weights():
            self.model = build_model(
                plan.model, hparams, plan.problem, execution.precision, where.expert_devices
            )
        self.model._check_lengths(*batching.truncated_lengths(plan.examples.lengths, hparams).T)
        self.step = TrainStep(self.model, plan.seed, execution, where, progress.loss_scale)

    def take_leaders_weights(self) -> None:
        weights = [weight.value for weight in self.model.weights]
        self.where.share_from_leader([*weights, *self.step.slots.values()])

    def steps(self) -> Iterator[tuple[list[Batch], Cursor]]:
        """This worker's batches for each step to come, and the cursor after them."""
        cursor = Cursor(self.progress.epoch, self.progress.position)
        batches = _read_ahead(self.batches.starting_at(cursor, self.where.cluster.share))
        while True:
            taken = [next(batches) for _ in range(self._batches_per_step)]
            yield [batch for batch, _ in taken], taken[-1][1]

    def describe(self) -> str:
        """How it computes, and where."""
        cluster, devices = (
            self.where.cluster,
            [d.rpartition("device:")[2] for d in self.where.devices],
        )
        if cluster.servers:
            counts = len(cluster.workers), len(cluster.servers)
            way = "asynchronously. Workers: {}; parameter servers: {}".format(*counts)
            return f"{self.model.compute_dtype}, {way}"
        local = self.step.replicas.describe(self.model.compute_dtype, devices)
        if cluster.tasks:
            return f"{local}, as one of {len(cluster.tasks)} synchronous workers"
        return local + ", each with some of the experts" * bool(self.where.expert_devices)


def _read_ahead(endless: Iterator[Any]) -> Iterator[Any]:
    """The same items, each made while the one before is in use, so that no GPU waits."""
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, endless)
        while True:
            item, coming = coming.result(), reader.submit(next, endless)
            yield item
