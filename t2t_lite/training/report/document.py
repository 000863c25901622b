"""Writes the report of one run, or of several side by side: what `t2t-report` does."""

import collections
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite import templates
from t2t_lite.errors import UserError
from t2t_lite.store import atomic, checkpoint
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir, export_only_error
from t2t_lite.training.report import charts

__all__ = ["write_report"]

#: For each row's name, one value per run.
Table = dict[str, list]

_COUNTS = ("eval_examples", "eval_truncated", "eval_excluded")
_TRAINING = {
    "loss": "Training loss",
    "learning_rate": "Learning rate",
    "gradient_norm": "Gradient norm",
    "target_tokens_per_second": "Target tokens a second",
}
_MISSING = "–"

_log = logging.getLogger(__name__)


def write_report(model_dirs: Sequence[StrPath], path: StrPath) -> None:
    """Writes one self-contained HTML file. It has no script, and fetches nothing."""
    if isinstance(model_dirs, str) or not model_dirs:
        raise UserError("Give a list of model directories, with at least one.")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report is HTML. End the name {path} in .html.")
    runs = [_Run(number, ModelDir.open(each)) for number, each in enumerate(model_dirs)]
    if len({run.name for run in runs}) < len(runs):
        for run, given in zip(runs, model_dirs, strict=True):
            run.name = str(given)
    settings = _settings(runs)
    document = templates.render(
        "report.html",
        runs=runs,
        summary=_summary(runs),
        curves=list(_curves(runs)),
        samples=_samples(runs),
        data=_data_counts(runs),
        expert_load=list(_expert_load(runs)),
        settings=settings,
        differing_settings={n: row for n, row in settings.items() if row.count(row[0]) < len(row)},
        format_value=_format_value,
    )
    atomic.write_bytes(Path(path).expanduser(), document.encode())
    _log.info("Wrote %s", path)


class _Run:
    """The settings, history and metrics of one model directory. No weights are read."""

    def __init__(self, number: int, directory: ModelDir) -> None:
        if directory.export_path.exists():
            raise export_only_error(directory.path)
        self.number, self.name = number, directory.path.resolve().name
        self.settings, self.history = directory.read_settings(), directory.read_history()
        self.records = directory.read_metrics()
        best = checkpoint.read_state(directory.best_checkpoint()) if directory.steps() else {}
        self.best_step = best.get("step")

    def series(self, name: str, along: str = "step") -> list[tuple[float, float]]:
        usable = (x for x in self.records if _is_number(x.get(along)) and _is_number(x.get(name)))
        return [(record[along], record[name]) for record in usable]

    def latest(self, name: str) -> Any:
        return next((record[name] for record in self.records[::-1] if name in record), None)

    def at_best(self, name: str) -> float | None:
        return next((value for step, value in self.series(name) if step == self.best_step), None)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return _MISSING if value is None else f"{value:,}" if type(value) is int else str(value)


def _metric_names(runs: list[_Run], prefix: str) -> list[str]:
    names = (name for run in runs for record in run.records for name in record)
    return [name for name in dict.fromkeys(names) if name.startswith(prefix)]


def _dev_titles(runs: list[_Run]) -> dict[str, str]:
    return {name: f"Dev {name.removeprefix('eval_')}" for name in _metric_names(runs, "eval_")}


def _summary(runs: list[_Run]) -> Table:
    return {
        "Problem": [run.settings.problem for run in runs],
        "Model": [f"{run.settings.model}, {run.settings.hparams_set}" for run in runs],
        "Steps": [run.latest("step") for run in runs],
        "Epochs": [run.latest("epochs") for run in runs],
        "Minutes": [run.latest("seconds") and round(run.latest("seconds") / 60, 1) for run in runs],
        "Best checkpoint's step": [run.best_step for run in runs],
        **{title: [run.at_best(name) for run in runs] for name, title in _dev_titles(runs).items()},
    }


def _curves(runs: list[_Run]) -> Iterator[charts.Chart]:
    titles = {name: title for name, title in _dev_titles(runs).items() if name not in _COUNTS}
    plots = [("Dev loss by time", "eval_loss", "seconds", "seconds")]
    plots += [(title, name, "step", "steps") for name, title in (titles | _TRAINING).items()]
    for title, name, along, unit in plots:
        if series := {run.number: points for run in runs if (points := run.series(name, along))}:
            yield charts.line_chart(title, series, unit)


def _samples(runs: list[_Run]) -> dict[tuple[str | int, str], list[tuple[_Run, str]]]:
    """Groups outputs by input and reference. An input that is not text is keyed by its index."""
    outputs = collections.defaultdict(list)
    for run in runs:
        for index, sample in enumerate(run.history["samples"]):
            outputs[sample["input"] or index, sample["reference"]].append((run, sample["output"]))
    return outputs


def _data_counts(runs: list[_Run]) -> Table:
    rows: Table = collections.defaultdict(lambda: [None] * len(runs))
    for run in runs:
        for split, counts in run.history["data"].items():
            dropped = {
                f"dropped as {why.replace('_', ' ')}": n for why, n in counts["dropped"].items()
            }
            for name, count in {"read": counts["read"], **dropped, "kept": counts["kept"]}.items():
                rows[f"{split.capitalize()}: {name}"][run.number] = count
        for name, count in run.history["training"].items():
            rows[f"In training: {name}"][run.number] = count
    return rows


def _expert_load(runs: list[_Run]) -> Iterator[charts.Chart]:
    for run in runs:
        layers = collections.defaultdict(list)
        for name in _metric_names([run], "expert_load/"):
            layers[name.partition("/")[2].rpartition("/")[0]].append(run.latest(name))
        for layer, loads in layers.items():
            title = f"{run.name}: {layer}" if len(runs) > 1 else layer
            yield charts.bar_chart(title, run.number, loads, "expert")


def _settings(runs: list[_Run]) -> Table:
    each = [{"random_seed": run.settings.random_seed, **run.settings.hparams} for run in runs]
    return {name: [own.get(name, _MISSING) for own in each] for name in sorted(set().union(*each))}
