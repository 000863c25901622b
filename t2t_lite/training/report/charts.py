"""The geometry of line and bar charts, in pixels. `templates/chart.html` draws them as SVG."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np

Points = Sequence[tuple[float, float]]

_MAX_POINTS = 300
_MAX_BAR_LABELS = 12


@dataclasses.dataclass
class Chart:
    """One chart. Each run has the colour of its number.

    Attributes:
        x_ticks, y_ticks: The position and label of each tick.
        lines: For each run, the position `(x, y)` and tooltip of each point.
        bars: The run, left edge, top edge, width and tooltip of each bar.
    """

    left: ClassVar = 58
    right: ClassVar = 324
    top: ClassVar = 10
    bottom: ClassVar = 158

    title: str
    x_unit: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[int, list[tuple[float, float, str]]] = dataclasses.field(default_factory=dict)
    bars: list[tuple[int, float, float, float, str]] = dataclasses.field(default_factory=list)


def line_chart(title: str, series: Mapping[int, Points], x_unit: str) -> Chart:
    downsampled = {run: _downsample(points) for run, points in series.items()}
    xs, ys = np.concatenate(list(downsampled.values())).T
    to_x, x_ticks = _axis(0, xs.max(), Chart.left, Chart.right)
    to_y, y_ticks = _axis(ys.min(), ys.max(), Chart.bottom, Chart.top)
    lines = {
        run: [(to_x(x), to_y(y), f"{y:.4g} at {x:,.6g}") for x, y in points]
        for run, points in downsampled.items()
    }
    return Chart(title, x_unit, x_ticks, y_ticks, lines=lines)


def bar_chart(title: str, run: int, values: Sequence[float], x_unit: str) -> Chart:
    to_y, y_ticks = _axis(0, max(values), Chart.bottom, Chart.top)
    width = (Chart.right - Chart.left) / len(values)
    labelled = range(0, len(values), math.ceil(len(values) / _MAX_BAR_LABELS))
    x_ticks = [(Chart.left + (i + 0.5) * width, str(i)) for i in labelled]
    bars = [
        (run, Chart.left + (i + 0.1) * width, to_y(value), 0.8 * width, f"{i}: {value:.2f}")
        for i, value in enumerate(values)
    ]
    return Chart(title, x_unit, x_ticks, y_ticks, bars=bars)


def _downsample(points: Points) -> np.ndarray:
    """Averages neighbouring points where there are too many to see."""
    groups = np.array_split(np.array(points, float), min(len(points), _MAX_POINTS))
    return np.array([group.mean(axis=0) for group in groups])


def _axis(
    low: float, high: float, start: float, end: float
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """Returns the map from values to pixels, and round ticks that cover `low` to `high`."""
    span = max(high - low, abs(high) / 20) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * n for n in (1, 2, 5, 10) if span <= 5 * power * n)
    first = math.floor(low / step)
    ticks = [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]

    def to_pixels(value: float) -> float:
        return round(start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    return to_pixels, [(to_pixels(tick), _abbreviate(tick)) for tick in ticks]


def _abbreviate(number: float) -> str:
    size, letter = next(x for x in [(1e6, "M"), (1e3, "k"), (0, "")] if abs(number) >= x[0])
    return f"{number / (size or 1):.4g}{letter}"
