"""Writes the report of one run, or of several side by side: what `t2t-report` does."""

import collections
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.inference import markup
from t2t_lite.inference.markup import Element, element
from t2t_lite.store import atomic, checkpoint
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir, exported
from t2t_lite.training.report import charts

__all__ = ["write_report"]

_COUNTS = ("eval_examples", "eval_truncated", "eval_excluded")
_TRAINING = {
    "loss": "Training loss",
    "learning_rate": "Learning rate",
    "gradient_norm": "Gradient norm",
    "target_tokens_per_second": "Target tokens a second",
}
_LONGEST_SAMPLE = 600
_NOTHING = "–"

_log = logging.getLogger(__name__)


def write_report(model_dirs: Sequence[StrPath], path: StrPath) -> None:
    """The file has no script, and fetches nothing."""
    if isinstance(model_dirs, str) or not model_dirs:
        raise UserError("Give a list of model directories, with one at least.")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report is HTML. End the name {path} in .html.")
    runs = [_Run(number, ModelDir.open(each)) for number, each in enumerate(model_dirs)]
    if len({run.name for run in runs}) < len(runs):
        for run, given in zip(runs, model_dirs, strict=True):
            run.name = str(given)
    title = ", ".join(run.name for run in runs)
    sections = {
        "Summary": _summary,
        "Curves": _curves,
        "Dev samples": _samples,
        "Data": _data,
        "Expert load": _experts,
        "Settings": _settings,
        "To reproduce": _commands,
    }
    contents = {heading: list(make(runs)) for heading, make in sections.items()}
    body = [element("section", element("h2", h), *parts) for h, parts in contents.items() if parts]
    document = markup.page(title, element("h1", title), *body)
    atomic.write_bytes(Path(path).expanduser(), document.encode())
    _log.info("Wrote %s", path)


class _Run:
    """What a model directory says of itself. No weights are read."""

    def __init__(self, number: int, directory: ModelDir) -> None:
        if directory.export_path.exists():
            raise exported(directory.path)
        self.number, self.name = number, directory.path.resolve().name
        self.settings, self.history = directory.read_settings(), directory.read_history()
        self.records = directory.read_metrics()
        best = checkpoint.read_state(directory.best_checkpoint()) if directory.steps() else {}
        self.best_step = best.get("step")

    def label(self) -> Element:
        dot = element("span", "● ", style=f"color: {charts.colour(self.number)}")
        return element("span", dot, self.name)

    def series(self, name: str, along: str = "step") -> list[tuple[float, float]]:
        usable = (x for x in self.records if _is_number(x.get(along)) and _is_number(x.get(name)))
        return [(record[along], record[name]) for record in usable]

    def latest(self, name: str) -> Any:
        return next((record[name] for record in self.records[::-1] if name in record), None)

    def at_best(self, name: str) -> float | None:
        return next((value for step, value in self.series(name) if step == self.best_step), None)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return _NOTHING if value is None else f"{value:,}" if type(value) is int else str(value)


def _beside(runs: list[_Run], rows: dict[str, list], show: Any = _shown) -> Element:
    """A column for each run."""
    lines = ([name, *map(show, values)] for name, values in rows.items())
    return markup.table(["", *(run.label() for run in runs)], lines)


def _note(text: str) -> Element:
    return element("p", text, class_="faint")


def _names(runs: list[_Run], start: str) -> list[str]:
    names = (name for run in runs for record in run.records for name in record)
    return [name for name in dict.fromkeys(names) if name.startswith(start)]


def _summary(runs: list[_Run]) -> Iterator[Element]:
    rows: dict[str, list] = {
        "Problem": [run.settings.problem for run in runs],
        "Model": [f"{run.settings.model}, {run.settings.hparams_set}" for run in runs],
        "Steps": [run.latest("step") for run in runs],
        "Epochs": [run.latest("epochs") for run in runs],
        "Minutes": [run.latest("seconds") and round(run.latest("seconds") / 60, 1) for run in runs],
        "Decodes with step": [run.best_step for run in runs],
    }
    for name in _names(runs, "eval_"):
        rows[f"Dev {name.removeprefix('eval_')}"] = [run.at_best(name) for run in runs]
    yield _beside(runs, rows)
    yield _note(
        "Scores are of that step, on a sample of the dev set, decoded greedily. t2t-eval scores "
        "all of it."
    )


def _curves(runs: list[_Run]) -> Iterator[Element]:
    def chart(title: str, name: str, along: str = "step") -> list[Element]:
        series = {run.number: points for run in runs if (points := run.series(name, along))}
        return [charts.curves(title, series, along.rstrip("s") + "s")] if series else []

    scores = {
        n: f"Dev {n.removeprefix('eval_')}" for n in _names(runs, "eval_") if n not in _COUNTS
    }
    figures = chart("Dev loss by time", "eval_loss", "seconds")
    figures += [x for name, title in (scores | _TRAINING).items() for x in chart(title, name)]
    if figures:
        yield element("p", *(part for run in runs for part in (run.label(), "\u2003")))
        yield element("div", *figures, class_="charts")


def _samples(runs: list[_Run]) -> Iterator[Element]:
    """Runs that have decoded the same example share its table."""
    tables: dict[tuple, list] = collections.defaultdict(list)
    for run in runs:
        for place, sample in enumerate(run.history["samples"]):
            key = sample["input"] or place, sample["reference"]
            tables[key].append([run.label(), _cut(sample["output"])])
    for (given, reference), outputs in tables.items():
        start: list = [["Input", _cut(given)]] if isinstance(given, str) else []
        table = markup.table([], [*start, ["Reference", _cut(reference)], *outputs])
        yield element("div", table, style="margin-bottom: 14px")
    if tables:
        yield _note("These are from each run's latest evaluation.")


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_SAMPLE else f"{text[:_LONGEST_SAMPLE]}…"


def _data(runs: list[_Run]) -> Iterator[Element]:
    rows: dict[str, list] = collections.defaultdict(lambda: [None] * len(runs))
    for run in runs:
        for split, counts in run.history["data"].items():
            dropped = {
                f"dropped as {why.replace('_', ' ')}": n for why, n in counts["dropped"].items()
            }
            for name, count in {"read": counts["read"], **dropped, "kept": counts["kept"]}.items():
                rows[f"{split.capitalize()}: {name}"][run.number] = count
        for name, count in run.history["training"].items():
            rows[f"In training: {name}"][run.number] = count
    if rows:
        yield _beside(runs, rows)
        yield _note(
            "The data directory lists each line that datagen has dropped, in dropped.*.tsv."
        )


def _experts(runs: list[_Run]) -> Iterator[Element]:
    figures = []
    for run in runs:
        layers = collections.defaultdict(list)
        for name in _names([run], "expert_load/"):
            layers[name.partition("/")[2].rpartition("/")[0]].append(run.latest(name))
        for layer, loads in layers.items():
            title = f"{run.name}: {layer}" if len(runs) > 1 else layer
            figures.append(charts.bars(title, run.number, loads, "expert"))
    if figures:
        yield _note("The tokens that each expert got in the last steps. A fair share is 1.")
        yield element("div", *figures, class_="charts")


def _settings(runs: list[_Run]) -> Iterator[Element]:
    each = [{"random_seed": run.settings.random_seed, **run.settings.hparams} for run in runs]
    rows = {name: [own.get(name, _NOTHING) for own in each] for name in sorted(set().union(*each))}
    if differing := {name: row for name, row in rows.items() if row.count(row[0]) < len(row)}:
        yield _note("Those in which the runs differ:")
        yield _beside(runs, differing, str)
    yield element("details", element("summary", "All settings"), _beside(runs, rows, str))


def _commands(runs: list[_Run]) -> Iterator[Element]:
    for run in runs:
        if run.history["commands"]:
            yield element("h3", run.label())
            yield from (element("pre", command) for command in run.history["commands"])
    if any(run.history["commands"] for run in runs):
        yield _note(
            "Choose a new --output_dir, and add any --t2t_usr_dir. A budget of steps repeats "
            "exactly on the same machine; one of minutes does not."
        )
