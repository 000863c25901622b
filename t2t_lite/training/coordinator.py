"""The points at which the trainer involves the other tasks of a cluster."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from t2t_lite.pipeline.batching import Batch
from t2t_lite.training.state import StepMetrics, TrainState

if TYPE_CHECKING:
    from t2t_lite.training.distribution.placement import Placement
    from t2t_lite.training.setup.planning import Plan
    from t2t_lite.training.step import TrainStep
    from t2t_lite.training.worker import Worker

#: Called like a `TrainStep`. It returns None if no asynchronous step has finished yet.
StepFunction = Callable[[Sequence[Batch], float, int], StepMetrics | None]


class Coordinator:
    """The coordinator of a single process, which does nothing. `distribution/` has a cluster's.

    Attributes:
        workers: How many processes compute gradients.
    """

    workers = 1
    is_asynchronous = False

    @property
    def stop_request(self) -> BaseException | None:
        """What to raise after saving, if another task has asked the run to stop."""
        return None

    def connect(self, devices: Sequence[str]) -> "Placement | None":
        """Connects TensorFlow to the other tasks, and returns the placement over all of them."""
        return None

    def broadcast_plan(self, plan: "Plan", state: TrainState) -> None:
        """Tells the other workers what to train."""

    def communicating(self) -> contextlib.AbstractContextManager:
        """Surrounds TensorFlow calls that may wait for another task."""
        return contextlib.nullcontext()

    def accessing_weights(self) -> contextlib.AbstractContextManager:
        """Surrounds evaluating and saving, which may fetch the weights from another task."""
        return contextlib.nullcontext()

    def distribute(self, step: "TrainStep") -> contextlib.AbstractContextManager[StepFunction]:
        """Yields a function that runs `step` on the cluster. Here that is `step` itself."""
        return contextlib.nullcontext(step)

    def wait_for_steps(self) -> StepMetrics | None:
        """Waits for the asynchronous steps that are still running."""
        return None

    def describe(self, worker: "Worker") -> str:
        """How the run computes, for the log."""
        return worker.describe()
