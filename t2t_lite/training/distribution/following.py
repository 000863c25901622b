"""What the tasks of a cluster do, other than its leader; and what the leader tells them first."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence

from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.manifest import Json
from t2t_lite.training.distribution import placement
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.execution import Execution
from t2t_lite.training.interrupts import deferred_interrupts
from t2t_lite.training.progress import Progress
from t2t_lite.training.setup.planning import Plan
from t2t_lite.training.work import Work

__all__: list[str] = []

_log = logging.getLogger(__name__)


def connect(team: Team, devices: Sequence[str]) -> placement.Placement | None:
    """Connects TensorFlow to the other tasks, if there are any."""
    cluster = team.cluster
    if not cluster.tasks:
        return None
    if cluster.servers:
        team.wait_for_all()
    else:
        team.agree("the devices that compute", list(devices))
    with team.exchanging(is_first=True):
        if cluster.servers:
            return placement.over_servers(cluster)
        return placement.in_step_with(cluster, devices)


def brief(team: Team, plan: Plan, data: StoredData, progress: Progress) -> None:
    """Tells synchronous workers what to train, and waits until they have found the same data."""
    if team.cluster.share[1] > 1:
        team.tell(
            names=[plan.model, plan.hparams_set, data.problem_name],
            hparams=plan.hparams.values(),
            target_space_id=plan.problem.target_space_id,
            seed=plan.seed,
            progress=progress.to_json(),
            data=_digest(data, plan.examples),
        )
        team.wait_for_all()


def follow(team: Team, data_dir: StrPath, execution: Execution) -> None:
    """Does as the leader says, until it ends the run."""
    devices = placement.local_devices(execution.worker_gpu, execution.devices)
    if team.cluster.servers:
        _serve(team)
    elif (where := connect(team, devices)) and (told := team.hear()):
        _keep_step(team, told, data_dir, execution.resolved(), where)


def _keep_step(
    team: Team, told: Json, data_dir: StrPath, execution: Execution, where: placement.Placement
) -> None:
    """A synchronous worker: makes each step that the leader calls, on its share of the batch."""
    model, hparams_set, problem_name = told["names"]
    data, hparams = StoredData(data_dir, problem_name), HParams(**told["hparams"])
    problem = dataclasses.replace(
        data.problem_hparams(hparams), target_space_id=told["target_space_id"]
    )
    examples = Examples(data, DatasetSplit.TRAIN, problem, hparams)
    if _digest(data, examples) != told["data"]:
        raise UserError(
            f"its {data.path} holds other data than that of {team.cluster.tasks[0]}. Copy one "
            "data directory to all."
        )
    team.wait_for_all()
    plan = Plan(model, hparams_set, hparams, problem, examples, told["seed"], {})
    with team.exchanging():
        work = Work(plan, Progress.from_json(told["progress"]), execution, where)
        work.take_leaders_weights()
    _log.info("Computing in %s", work.describe())
    with deferred_interrupts() as interrupted:
        for order, (batches, _) in zip(iter(team.hear, None), work.steps(), strict=False):
            with team.exchanging():
                work.step(batches, order["learning_rate"], order["step"])
            if interrupted.is_set():
                team.tell(stop=True)


def _serve(team: Team) -> None:
    """A parameter server, or one of their workers: runs what the leader sends, until the end."""
    server = placement.serve(team.cluster)
    team.wait_for_all()
    _log.info("Serving at %s", server.target)
    with deferred_interrupts(lambda: team.tell(stop=True)):
        while team.hear() is not None:
            pass


def _digest(data: StoredData, examples: Examples) -> str:
    """Unlike the fingerprint of a directory that T2T made, this survives copying."""
    known = (
        data.fingerprint if data.entry else [path.stat().st_size for path in data.shards("train")]
    )
    return hashlib.sha256(
        str(known).encode() + examples.lengths.astype("<i4").tobytes()
    ).hexdigest()
