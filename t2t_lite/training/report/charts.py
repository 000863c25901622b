"""Curves and bars as SVG. Each run has the colour of its number."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from t2t_lite.inference.markup import Element, element

__all__: list[str] = []

Points = Sequence[tuple[float, float]]

_WIDTH, _HEIGHT = 340, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 324, 10, 158
_COLOURS = 6
_MOST_POINTS = 300
_MOST_DOTS = 30


def colour(run: int) -> str:
    return f"var(--series-{run % _COLOURS})"


def curves(title: str, series: Mapping[int, Points], unit: str = "steps") -> Element:
    lines = {run: _thinned(points) for run, points in series.items()}
    xs, ys = np.concatenate(list(lines.values())).T
    x_ticks, y_ticks = _ticks(0, xs.max()), _ticks(ys.min(), ys.max())
    across, up = _scale(x_ticks, _LEFT, _RIGHT), _scale(y_ticks, _BOTTOM, _TOP)
    parts = _grid(y_ticks, up, unit) + [_below(_short(x), across(x)) for x in x_ticks]
    for run, points in lines.items():
        path = " ".join(f"{across(x)},{up(y)}" for x, y in points)
        stroke = f"stroke: {colour(run)}; stroke-dasharray: {4 * (run // _COLOURS)}"
        parts.append(element("polyline", points=path, fill="none", stroke_width=2, style=stroke))
        for x, y in points if len(points) <= _MOST_DOTS else ():
            tip, fill = element("title", f"{y:.4g} at {x:,.6g}"), f"fill: {colour(run)}"
            parts.append(element("circle", tip, cx=across(x), cy=up(y), r=3, style=fill))
    return _figure(title, parts)


def bars(title: str, run: int, values: Sequence[float], unit: str) -> Element:
    ticks = _ticks(0, max(values))
    up, width = _scale(ticks, _BOTTOM, _TOP), (_RIGHT - _LEFT) / len(values)
    parts = _grid(ticks, up, unit)
    for i, value in enumerate(values):
        box = {"x": _LEFT + (i + 0.1) * width, "y": up(value), "width": 0.8 * width}
        tip, fill = element("title", f"{i}: {value:.2f}"), f"fill: {colour(run)}"
        parts.append(element("rect", tip, height=_BOTTOM - up(value), style=fill, **box))
        if i % math.ceil(len(values) / 12) == 0:
            parts.append(_below(str(i), _LEFT + (i + 0.5) * width))
    return _figure(title, parts)


def _thinned(points: Points) -> np.ndarray:
    """The means of neighbours, where there are too many to see."""
    groups = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS))
    return np.array([group.mean(axis=0) for group in groups])


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers, from at most `low` to at least `high`."""
    span = max(high - low, abs(high) / 20) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * n for n in (1, 2, 5, 10) if span <= 5 * power * n)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _scale(ticks: list[float], start: float, end: float) -> Callable[[float], float]:
    return lambda x: round(start + (end - start) * (x - ticks[0]) / (ticks[-1] - ticks[0]), 1)


def _short(number: float) -> str:
    size, letter = next(x for x in [(1e6, "M"), (1e3, "k"), (0, "")] if abs(number) >= x[0])
    return f"{number / (size or 1):.4g}{letter}"


def _grid(ticks: list[float], up: Callable[[float], float], unit: str) -> list[Element]:
    parts = [element("text", unit, x=_RIGHT, y=_HEIGHT - 3, text_anchor="end")]
    for y in ticks:
        parts.append(element("line", x1=_LEFT, x2=_RIGHT, y1=up(y), y2=up(y)))
        parts.append(element("text", _short(y), x=_LEFT - 6, y=up(y) + 4, text_anchor="end"))
    return parts


def _below(label: str, x: float) -> Element:
    return element("text", label, x=x, y=_BOTTOM + 15, text_anchor="middle")


def _figure(title: str, parts: list[Element]) -> Element:
    picture = element(
        "svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title
    )
    return element("figure", element("figcaption", title), picture)
