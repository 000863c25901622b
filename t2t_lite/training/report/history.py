"""What a run records in `history.json` for its report."""

import itertools
import os
from typing import Any

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.hparams import joined_assignments
from t2t_lite.metrics.text import Decoded
from t2t_lite.store.command_line import command_line
from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training.config import TrainConfig
from t2t_lite.training.worker import Worker

_SAMPLES = 8


def record_start(directory: ModelDir, worker: Worker, config: TrainConfig) -> None:
    """Records the data's counts, and the command with the automatic settings spelled out."""
    plan, step, evaluation = worker.plan, worker.state.step, config.evaluation
    selection = evaluation.selection
    flags: dict[str, Any] = {
        "data_dir": plan.data.path,
        "output_dir": directory.path,
        "problem": plan.data.problem_name,
        "model": plan.model,
        "hparams_set": config.hparams_set if plan.is_warm_start or step else plan.hparams_set,
        "hparams": joined_assignments(plan.given | plan.chosen),
        "warm_start_from": config.warm_start_from and os.fspath(config.warm_start_from),
        "random_seed": plan.seed,
        "precision": worker.model.compute_dtype,
        "deterministic": config.runtime.deterministic or None,
        "train_steps": config.train_steps,
        "train_minutes": config.train_minutes and f"{config.train_minutes:g}",
        "local_eval_frequency": evaluation.frequency,
        "eval_examples": evaluation.examples,
        "tokenize": evaluation.tokenize,
        "eval_early_stopping_metric": selection.metric,
        "eval_early_stopping_metric_minimize": selection.minimize,
        "eval_early_stopping_metric_delta": selection.delta or None,
        "eval_early_stopping_steps": selection.steps,
    }
    if not step:
        directory.history_path.unlink(missing_ok=True)
    commands = directory.read_history()["commands"]
    if (command := command_line("t2t-trainer", flags)) not in commands[-1:]:
        commands.append(command)
    splits = plan.data.entry["splits"] if plan.data.entry else {}
    data = {
        name: {key: split[key] for key in ("read", "kept", "dropped")}
        for name, split in splits.items()
    }
    directory.update_history(commands=commands, data=data, training=worker.batches.example_counts)


def record_samples(directory: ModelDir, problem: ProblemHParams, decoded: Decoded) -> None:
    """Records the first few dev outputs. Inputs that are not text are left out."""
    is_text, prefix = problem.feature("inputs").has_eos, problem.prefix.get("inputs", "")
    samples = [
        {"input": given.removeprefix(prefix) * is_text, "output": output, "reference": reference}
        for given, output, reference in itertools.islice(zip(*decoded, strict=True), _SAMPLES)
    ]
    directory.update_history(samples=samples)
