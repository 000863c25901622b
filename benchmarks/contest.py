"""Runs systems alternately, and tabulates their speeds against a baseline."""

import statistics
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Result(NamedTuple):
    speed: float
    gigabytes: float
    share: float | None = None  # Of the matrix-product limit.
    remark: str = ""


def contest(
    title: str, unit: str, systems: Mapping[str, Callable[[], Result]], rounds: int
) -> None:
    """The first system is the baseline. A ratio compares runs of the same round."""
    results = {name: [] for name in systems}
    for _ in range(rounds):
        for name, run in systems.items():
            results[name].append(run())
    baseline = next(iter(results.values()))
    rows = []
    for name, runs in results.items():
        speeds = [run.speed for run in runs]
        ratios = [ours.speed / its.speed for ours, its in zip(runs, baseline, strict=True)]
        shares = [run.share for run in runs if run.share is not None]
        rows.append(
            {
                "": name,
                unit: spread(speeds),
                "Ratio": "1" if runs is baseline else spread(ratios),
                "Peak GB": f"{max(run.gigabytes for run in runs):.2f}",
                "Of the limit": f"{100 * statistics.median(shares):.0f} %" if shares else "",
                "Remark": runs[-1].remark,
            }
        )
    table(title, rows)


def spread(values: list[float]) -> str:
    """The median and the range."""
    middle = statistics.median(values)
    form = ",.0f" if middle >= 100 else ".1f" if middle >= 10 else ".2f"
    if len(values) == 1:
        return f"{middle:{form}}"
    return f"{middle:{form}} ({min(values):{form}} to {max(values):{form}})"


def table(title: str, rows: list[dict[str, str]]) -> None:
    """Prints Markdown, without the columns that are empty."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[c] for c in columns] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
