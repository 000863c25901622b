"""The leader's part of a run, which outside a cluster is all of it."""

import logging
import math
import shlex
from typing import TYPE_CHECKING

from t2t_lite import machine, registry
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.sources.drop_log import summary
from t2t_lite.errors import UserError
from t2t_lite.hparams import joined_assignments
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir, ModelSettings, exported
from t2t_lite.training.budget import Budget
from t2t_lite.training.distribution.cluster import Cluster
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.execution import Execution
from t2t_lite.training.progress import Progress
from t2t_lite.training.report import history
from t2t_lite.training.request import Request, Routine

if TYPE_CHECKING:
    from t2t_lite.training.run import Run

__all__: list[str] = []

_log = logging.getLogger(__name__)


def lead(
    team: Team,
    data_dir: StrPath,
    output_dir: StrPath,
    request: Request,
    execution: Execution,
    budget: Budget,
    routine: Routine,
) -> dict[str, float]:
    _check_is_for_training(ModelDir(output_dir))
    with remote.for_writing(output_dir, "trainer") as folder:
        return _train(team, data_dir, ModelDir(folder), request, execution, budget, routine)


def _train(
    team: Team,
    data_dir: StrPath,
    directory: ModelDir,
    request: Request,
    execution: Execution,
    budget: Budget,
    routine: Routine,
) -> dict[str, float]:
    progress, model = _stored_progress(directory), request.model
    if progress.step:
        settings = directory.read_settings()
        data, model = _data_of_run(directory, settings, data_dir, request), settings.model
        if progress.step >= (budget.steps or math.inf) or progress.seconds >= budget.seconds:
            _log.info(
                "Nothing to do: %s has had %d steps and %.1f minutes. Raise %s to go on.",
                *(directory.path, progress.step, progress.seconds / 60, budget),
            )
            return {}
        budget.resume(progress)
    else:
        data = StoredData(data_dir, request.problem)
    team.tell(begin=True)
    choose_threads(model, team.cluster)

    # TensorFlow starts only now, so that the mistakes above are answered at once.
    from t2t_lite.training.distribution import following, placement
    from t2t_lite.training.run import Run
    from t2t_lite.training.setup import planning

    devices = placement.local_devices(execution.worker_gpu, execution.devices)
    where = following.connect(team, devices)
    execution = execution.resolved()
    if progress.step:
        plan = planning.resumed(data, request, directory, progress.step)
    elif request.warm_start_from:
        plan = planning.warm(data, request, request.warm_start_from)
    else:
        gpus = sum(device.startswith("GPU") for device in devices)
        workers = max(len(team.cluster.workers), 1) * max(gpus, 1)
        plan = planning.new(data, request, budget, execution.precision, workers)
    following.brief(team, plan, data, progress)
    where = where or placement.on_one_host(devices, plan.has_experts)
    building_since = budget.elapsed
    with team.exchanging():
        run = Run(plan, directory, data, progress, execution, where)
    return _see_through(run, team, request, budget, routine, budget.elapsed - building_since)


def _see_through(
    run: "Run",
    team: Team,
    request: Request,
    budget: Budget,
    routine: Routine,
    building_seconds: float,
) -> dict[str, float]:
    from t2t_lite.training.loop import Loop
    from t2t_lite.training.reporting import Reporter
    from t2t_lite.training.validation import Validation

    directory, progress = run.directory, run.progress
    validation = Validation(run, budget, routine)
    if validation.is_on:  # Until one is timed: an evaluation has twice the step's graphs to build.
        budget.closing_seconds = 2 * building_seconds
    _announce(run, budget)
    scores = {}
    if not validation.says_stop:
        run.begin()
        history.note_start(run, request, budget, routine)
        reporter = Reporter(directory, budget, progress, routine.log_steps)
        scores = Loop(run, budget, validation, reporter, routine, team)()
    if validation.says_stop:
        _log.info(
            "Stopped early: %s has not improved since step %d. Raise --eval_early_stopping_steps "
            "to go on.",
            *(validation.selection.metric, progress.improved_step),
        )
    _log.info("The model is in %s. It decodes with %s", directory.path, directory.best_checkpoint())
    return scores


def choose_threads(model: str | None, cluster: Cluster) -> None:
    """A user's layers may have to run as one replica, and an asynchronous worker always does."""
    is_ours = not model or registry.MODELS.is_built_in(model)
    is_ours &= all(map(registry.MODALITIES.is_built_in, registry.MODALITIES.names()))
    if is_ours and not cluster.servers:
        machine.keep_operations_on_their_threads()


def _check_is_for_training(directory: ModelDir) -> None:
    if directory.path.is_file():
        raise UserError(f"{directory.path} is a file. Give a folder as --output_dir.")
    if directory.is_t2ts():
        raise UserError(
            f"{directory.path} is Tensor2Tensor's, and is never written to. To go on training it, "
            f"run t2t-import --source={directory.path} --output_dir=NEW, and train in NEW."
        )
    if directory.export_path.exists():
        raise exported(directory.path)
    if directory.steps() == [0]:
        raise UserError(
            f"{directory.path} holds an imported model. Choose a new --output_dir, with "
            f"--warm_start_from={directory.path}."
        )


def _stored_progress(directory: ModelDir) -> Progress:
    """Where the directory's run stands. One that was killed before any checkpoint starts anew."""
    if not directory.steps():
        return Progress()
    directory.read_settings()  # A directory that we cannot read is left as it is.
    return Progress.read(directory.latest_valid_checkpoint())


def _data_of_run(
    directory: ModelDir, settings: ModelSettings, data_dir: StrPath, request: Request
) -> StoredData:
    """The data of a run that is resumed, which must be what it has trained on so far."""
    if settings.is_only_imported:  # An import knows its problem and set by hearsay at best.
        settings.check_names(directory.path, model=request.model)
        return StoredData(data_dir, request.problem, like=settings.problem)
    names = "problem", "model", "hparams_set", "random_seed"
    settings.check_names(directory.path, **{name: getattr(request, name) for name in names})
    data = StoredData(data_dir, settings.problem)
    if data.fingerprint != settings.data_fingerprint:
        raise UserError(
            f"{directory.path} was trained on other data than {data.path} holds now: "
            f"{_difference(directory, settings, data)}. Choose a new --output_dir, with "
            f"--warm_start_from={directory.path} to keep the weights."
        )
    return data


def _difference(directory: ModelDir, settings: ModelSettings, data: StoredData) -> str:
    if not data.entry:
        return "the shards are not the same"
    before, found = directory.read_history()["data"], []
    for split in dict.fromkeys([*before, *data.entry["splits"]]) if before else ():
        then, now = (
            summary(counts[split]) if split in counts else "none"
            for counts in (before, data.entry["splits"])
        )
        if then != now:
            found.append(f"{split} had {then} and has {now}")
    hashes = [
        {described.get("sha256") for described in owner["vocabulary"].values()}
        for owner in (settings.problem_hparams, data.entry)
    ]
    if hashes[0] != hashes[1]:
        found.append("the vocabulary differs")
    return "; ".join(found) or "the counts are the same, but some text or a flag of datagen is not"


def _announce(run: "Run", budget: Budget) -> None:
    """Says what will be trained, and which of the user's hparams nothing has read."""
    plan, read = run.plan, run.model.hparams._names_read()
    wanted = plan.given.keys() | (
        {"moe_layers"} if plan.hparams.values().get("moe_layers") else set()
    )
    if "num_decoder_layers" in plan.chosen.keys() - plan.given.keys():
        wanted -= {"num_hidden_layers"}  # The automatic settings have read it.
    for name in sorted(wanted - read):
        if not name.startswith(("decode_", "sampling_")):  # The decoder will read those.
            _log.warning(
                "The hparam %s has no effect with this model, optimizer and schedule.", name
            )
    if plan.chosen:
        values = joined_assignments({n: value for n, value in plan.chosen.items() if n in read})
        named = "" if plan.is_warm else f" --hparams_set={plan.hparams_set}"
        _log.info("Chose: --model=%s%s --hparams=%s", plan.model, named, shlex.quote(values))
    count = sum(math.prod(weight.shape) for weight in run.model.weights if weight.trainable)
    _log.info("Training %s weights on %s %s", f"{count:,}", run.data.problem_name, budget)
    _log.info("Computing in %s", run.describe())
