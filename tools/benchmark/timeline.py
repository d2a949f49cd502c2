"""The charts of the postgres workload: one small panel for each arm, all on the same axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .base_backups import ALONE, DEFAULTS
from .chart import document, text
from .model import Failed, Table, Timeline
from .report import Results, number

Points = Sequence[tuple[float, float]]

WORKLOAD = "postgres"
COLUMNS = 4
MARGIN = 20
HEADING_HEIGHT = 52
AXIS_WIDTH = 40
PLOT_WIDTH = 176
PLOT_HEIGHT = 96
PANEL_WIDTH = PLOT_WIDTH + 20
PANEL_HEIGHT = PLOT_HEIGHT + 58
MOST_TICKS = 4

STYLE = """
.tick { font-size: 11px; fill: #59636e }
.x { text-anchor: middle }
.y { text-anchor: end }
.grid { stroke: #d1d9e0 }
.backup { fill: #fff1c2 }
polyline { fill: none; stroke: #424a53; stroke-width: 1.6; stroke-linejoin: round }
.ours polyline { stroke: #0969da; stroke-width: 2.2 }
.ours .name { font-weight: 600; fill: #0969da }
"""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    warp: Callable[[float], float] = float

    def share(self, value: float) -> float:
        low = self.warp(self.low)
        return (self.warp(value) - low) / (self.warp(self.high) - low)


def linear(values: Sequence[float]) -> Axis:
    low, high = min(0, *values), max(1, *values)
    step = next(step for power in range(12) for digit in (1, 2, 5)
                if (step := digit * 10 ** power) * MOST_TICKS > high)
    return Axis(low, high, range(0, int(high) + 1, step))


def logarithmic(values: Sequence[float]) -> Axis:
    marks = [digit * 10 ** power for power in range(10) for digit in (1, 3)]
    low = max(mark for mark in marks if mark <= max(1, min(values)))
    high = min(mark for mark in marks if mark > max(low, *values))
    ticks = [mark for mark in marks if low <= mark <= high]
    return Axis(low, high, ticks[::1 + len(ticks) // 7], lambda value: math.log(max(1, value)))


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    points: Callable[[Timeline], Points]
    axis: Callable[[Sequence[float]], Axis]


CHARTS = {
    "postgres-cached.svg": Chart("The idle table in the page cache", "MiB; more is better",
                                 lambda run: run.cached, linear),
    "postgres-p99.svg": Chart("Query latency, 99th percentile",
                              "Microseconds, on a logarithmic scale; less is better",
                              lambda run: run.p99, logarithmic),
}


def of_median_time(runs: Sequence[Timeline]) -> Timeline:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def draw_panel(index: int, name: str, seconds: float, points: Points, across: Axis,
               up: Axis) -> list[str]:
    def x(value: float) -> float:
        return PLOT_WIDTH * across.share(value)

    def y(value: float) -> float:
        return PLOT_HEIGHT * (1 - up.share(value))

    left = MARGIN + AXIS_WIDTH + index % COLUMNS * PANEL_WIDTH
    top = MARGIN + HEADING_HEIGHT + 20 + index // COLUMNS * PANEL_HEIGHT
    lines = [f'<g transform="translate({left} {top})" class="{"ours" * (name == DEFAULTS)}">',
             text(0, -10, "name", name)]
    if name != ALONE:
        lines.append(f'<rect class="backup" x="{x(0):.1f}" width="{x(seconds) - x(0):.1f}" '
                     f'height="{PLOT_HEIGHT}"/>')
    for tick in up.ticks:
        lines.append(f'<path class="grid" d="M0 {y(tick):.1f}h{PLOT_WIDTH}"/>')
        if index % COLUMNS == 0:
            lines.append(text(-6, y(tick) + 4, "tick y", number(tick)))
    lines += [text(x(tick), PLOT_HEIGHT + 15, "tick x", f"{tick} s") for tick in across.ticks]
    path = " ".join(f"{x(at):.1f},{y(value):.1f}" for at, value in points)
    return [*lines, f'<polyline points="{path}"/>', "</g>"]


def draw(chart: Chart, results: Results) -> str:
    timelines = results.get(WORKLOAD, Table()).timelines
    runs = {name: of_median_time(each) for name, each in timelines.items()}
    if not runs:
        raise Failed(f"the timelines need the workload {WORKLOAD}")
    times, values = zip(*(point for run in runs.values() for point in chart.points(run)))
    across, up = linear(times), chart.axis(values)
    lines = [text(MARGIN, MARGIN + 14, "title", chart.title),
             text(MARGIN, MARGIN + 33, "caption", f"{chart.unit}. Shaded: the backup.")]
    for index, (name, run) in enumerate(runs.items()):
        lines += draw_panel(index, name, run.seconds, chart.points(run), across, up)
    return document(chart.title, MARGIN + AXIS_WIDTH + COLUMNS * PANEL_WIDTH,
                    MARGIN + HEADING_HEIGHT + -(-len(runs) // COLUMNS) * PANEL_HEIGHT, lines, STYLE)
