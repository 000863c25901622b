"""Trains a model from a data directory: what `t2t-trainer` does."""

import time
from collections.abc import Callable, Sequence

from t2t_lite import machine, registry
from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath
from t2t_lite.training.budget import Budget
from t2t_lite.training.distribution.cluster import Cluster
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.execution import Execution
from t2t_lite.training.leading import choose_threads, lead
from t2t_lite.training.request import Request, Routine
from t2t_lite.training.selection import Selection

__all__ = ["Selection", "train"]

_USUAL_MINUTES = 10
_USUAL_STEPS_OF_A_NAMED_SET = 250_000  # T2T's.


def train(
    data_dir: StrPath,
    output_dir: StrPath,
    *,
    problem: str | None = None,
    model: str | None = None,
    hparams_set: str | None = None,
    hparams: str = "",
    train_steps: int | None = None,
    train_minutes: float | None = None,
    random_seed: int | None = None,
    precision: str = "auto",
    xla_compile: bool = False,
    recompute_activations: bool = False,
    worker_gpu: int | None = None,
    devices: Sequence[str] = (),
    peer_timeout_secs: float = 600,
    warm_start_from: StrPath | None = None,
    local_eval_frequency: int | None = None,
    eval_examples: int | None = None,
    log_step_count_steps: int = 100,
    keep_checkpoint_max: int = 5,
    selection: Selection | None = None,
    on_evaluation: Callable[[float, dict[str, float]], None] | None = None,
    started: float | None = None,
) -> dict[str, float]:
    """Trains a new model, or goes on with the one in `output_dir`.

    The arguments are the flags of `t2t-trainer`, but for the last three. `TF_CONFIG` may make
    this process one of a cluster's.

    Args:
        selection: How to pick the best checkpoint, and when to stop early.
        on_evaluation: Called with the share of the budget that is spent and the dev scores, once
            they are saved. What it raises ends the run.
        started: The `time.monotonic()` from which `train_minutes` counts. The default is now.

    Returns:
        The scores of the last evaluation, if this process made one.
    """
    if train_steps is None and train_minutes is None:
        train_steps = _USUAL_STEPS_OF_A_NAMED_SET if hparams_set else None
        train_minutes = None if hparams_set else _USUAL_MINUTES
    budget = Budget(train_steps, train_minutes, time.monotonic() if started is None else started)
    if min(log_step_count_steps, keep_checkpoint_max, eval_examples or 1) < 1:
        raise UserError("The numbers of steps, checkpoints and dev examples must be above 0.")
    if (local_eval_frequency or 0) < 0:
        raise UserError("The number of steps between evaluations must be 0 or more.")
    if worker_gpu is not None and devices:
        raise UserError("Give --worker_gpu or --devices, not both.")
    check_names(model, hparams_set, precision)
    request = Request(problem, model, hparams_set, hparams, random_seed, warm_start_from)
    execution = Execution(precision, xla_compile, recompute_activations, worker_gpu, tuple(devices))
    routine = Routine(
        local_eval_frequency,
        eval_examples,
        log_step_count_steps,
        keep_checkpoint_max,
        selection or Selection(),
        on_evaluation or (lambda done, scores: None),
    )
    cluster = Cluster.from_environment()
    if cluster.tasks and any("CPU" in name.upper() for name in devices):
        raise UserError("A cluster's task has one CPU device. Give --worker_gpu=0, not --devices.")
    terms = {f"--{name}": str(value or "") for name, value in vars(request).items()}
    terms |= {
        "the budget": str(budget),
        "--precision": precision,
        "--xla_compile": str(xla_compile),
    }
    is_served = cluster.servers and not cluster.is_leader  # Such a task has no use for flags.
    with Team(cluster, {} if is_served else terms, peer_timeout_secs) as team:
        if cluster.is_leader:
            return lead(team, data_dir, output_dir, request, execution, budget, routine)
        if team.hear() is not None:
            choose_threads(model, cluster)

            from t2t_lite.training.distribution import following

            following.follow(team, data_dir, execution)
        return {}


def check_names(model: str | None, hparams_set: str | None, precision: str) -> None:
    """Refuses what can be refused without the data."""
    machine.check_precision(precision)
    if model:
        registry.MODELS.check(model)
    if hparams_set:
        registry.HPARAMS_SETS.check(hparams_set)
