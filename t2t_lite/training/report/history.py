"""What a run notes in `history.json` for its report."""

import itertools
import os
from typing import TYPE_CHECKING, Any

from t2t_lite.hparams import joined_assignments
from t2t_lite.metrics.text import Decoded
from t2t_lite.store.command_line import command_line
from t2t_lite.training.budget import Budget
from t2t_lite.training.request import Request, Routine

if TYPE_CHECKING:
    from t2t_lite.training.run import Run

__all__: list[str] = []

_SAMPLES = 8


def note_start(run: "Run", request: Request, budget: Budget, routine: Routine) -> None:
    """The command has whatever was chosen automatically, so it means the same on any machine."""
    plan, selection, step = run.plan, routine.selection, run.progress.step
    flags: dict[str, Any] = {
        "data_dir": run.data.path,
        "output_dir": run.directory.path,
        "problem": run.data.problem_name,
        "model": plan.model,
        "hparams_set": request.hparams_set if plan.is_warm or step else plan.hparams_set,
        "hparams": joined_assignments(plan.given | plan.chosen),
        "warm_start_from": request.warm_start_from and os.fspath(request.warm_start_from),
        "random_seed": plan.seed,
        "precision": run.model.compute_dtype,
        "train_steps": budget.steps,
        "train_minutes": None if budget.steps else f"{budget.seconds / 60:g}",
        "local_eval_frequency": routine.eval_frequency,
        "eval_examples": routine.eval_examples,
        "eval_early_stopping_metric": selection.metric,
        "eval_early_stopping_metric_minimize": selection.minimize,
        "eval_early_stopping_metric_delta": selection.delta or None,
        "eval_early_stopping_steps": selection.steps,
    }
    if not step:
        run.directory.history_path.unlink(missing_ok=True)
    commands = run.directory.read_history()["commands"]
    if (command := command_line("t2t-trainer", flags)) not in commands[-1:]:
        commands.append(command)
    splits = run.data.entry["splits"] if run.data.entry else {}
    data = {
        name: {key: split[key] for key in ("read", "kept", "dropped")}
        for name, split in splits.items()
    }
    run.directory.update_history(commands=commands, data=data, training=run.batches.account)


def note_samples(run: "Run", decoded: Decoded) -> None:
    """An input that is no text is left out."""
    problem = run.plan.problem
    is_text, prefix = problem.feature("inputs").has_eos, problem.prefix.get("inputs", "")
    samples = [
        {"input": given.removeprefix(prefix) * is_text, "output": output, "reference": reference}
        for given, output, reference in itertools.islice(zip(*decoded, strict=True), _SAMPLES)
    ]
    run.directory.update_history(samples=samples)
