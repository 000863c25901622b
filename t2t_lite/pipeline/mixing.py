"""Temperature sampling of the tasks of a mixture."""

import logging

import numpy as np

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError

_log = logging.getLogger(__name__)


class MixtureSampler:
    """Chooses the examples of each epoch, so that each task has its share.

    An epoch has about as many examples as the data, and every epoch has the same number from each
    length bucket. Each task cycles through its examples, continuing from one epoch to the next. So
    no example is repeated before all others of its task and bucket have been seen.

    `tasks` and `buckets` have the task and the length bucket of each example.
    """

    def __init__(
        self, problem: ProblemHParams, tasks: np.ndarray, buckets: np.ndarray, seed: int
    ) -> None:
        self._count = len(tasks)
        self._groups: list[tuple[np.ndarray, int]] = []
        if not problem.tasks:
            return
        order = np.random.default_rng(seed).permutation(len(tasks)).astype(np.uint32)
        sizes = np.bincount(tasks, minlength=len(problem.tasks))
        for task, (name, share) in enumerate(shares(problem, sizes).items()):
            own, repeats = order[tasks[order] == task], share * len(tasks) / sizes[task]
            _log.info(
                "%s: %.1f %% of the examples, each %.3g times an epoch", name, 100 * share, repeats
            )
            for bucket in np.unique(buckets[own]):
                members = own[buckets[own] == bucket]
                self._groups.append((members, max(round(len(members) * repeats), 1)))

    def sample_epoch(self, number: int) -> np.ndarray:
        """The indices of an epoch's examples. Those of an upsampled task are repeated."""
        if not self._groups:
            return np.arange(self._count, dtype=np.uint32)
        return np.concatenate(
            [group[(np.arange(n) + number * n) % len(group)] for group, n in self._groups]
        )


def shares(problem: ProblemHParams, sizes: np.ndarray) -> dict[str, float]:
    """Each task's share of the training examples."""
    for name, size in zip(problem.tasks, sizes, strict=True):
        if not size:
            raise UserError(
                f"The task {name} has no usable example. Check its data and max_length."
            )
    rates = [task["rate"] or n for task, n in zip(problem.tasks.values(), sizes, strict=True)]
    weights = (np.array(rates, float) / max(rates)) ** (1 / problem.temperature)
    return dict(zip(problem.tasks, (weights / weights.sum()).tolist(), strict=True))
