"""The results file, and its figures as Markdown tables."""

import json
import os
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .model import RELATIONS, SECONDS, Failed, Table, Target, Timeline, Unavailable, Workload

Results = dict[str, Table]


def table_of(entry: dict[str, Any]) -> Table:
    timelines = {row: [Timeline(**run) for run in runs]
                 for row, runs in entry.get("timelines", {}).items()}
    return Table(entry["samples"], entry["left_out"], timelines)


def load(path: Path) -> Results:
    if not path.exists():
        return {}
    try:
        return {name: table_of(entry) for name, entry in json.loads(path.read_text()).items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failed(f"{path} is not a results file of this benchmark: name another") from None


def save(path: Path, workload: Workload, table: Table, conditions: dict[str, object]) -> None:
    """Replaces this workload's part of the file, and keeps the others."""
    document = json.loads(path.read_text()) if path.exists() else {}
    document[workload.name] = {
        "title": workload.title,
        "conditions": conditions,
        "targets": [verdict(target, table) for target in workload.targets],
        **asdict(table),
    }
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_text(json.dumps(document, indent=1) + "\n")
    draft.replace(path)


def judge(target: Target, table: Table) -> tuple[float, bool]:
    figure = target.figure(table)
    return figure, RELATIONS[target.relation](figure, target.bound)


def verdict(target: Target, table: Table) -> dict[str, object]:
    entry: dict[str, object] = {"what": target.what, target.relation: target.bound}
    try:
        entry["figure"], entry["met"] = judge(target, table)
    except Unavailable as reason:
        entry["not measured"] = str(reason)
    return entry


def number(value: float) -> str:
    """Three digits, and 0 only for what is exactly 0."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def markdown(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)


def cell(table: Table, row: str, column: str) -> str:
    try:
        values = table.values(row, column)
    except Unavailable:
        return ""
    text = number(statistics.median(values))
    if column == SECONDS and len(values) > 1:
        return f"{text} ({number(min(values))}-{number(max(values))})"
    return text


def figures(workload: Workload, table: Table) -> str:
    # The fullest sample has the columns in their order.
    samples = sorted((each[0] for each in table.samples.values()), key=len, reverse=True)
    columns = list(dict.fromkeys(column for sample in samples for column in sample))
    rows = [[row, *(cell(table, row, column) for column in columns)] for row in table.samples]
    parts = [f"### {workload.name}: {workload.title}\n"]
    if rows:
        parts.append(markdown([["", *columns], *rows]))
    parts += [f"Left out: {row}: {reason}.\n" for row, reason in table.left_out.items()]
    return "\n".join(parts)


def target_row(name: str, target: Target, table: Table) -> list[str]:
    try:
        figure, met = judge(target, table)
        outcome = [number(figure), "met" if met else "MISSED"]
    except Unavailable:
        outcome = ["", "not measured"]
    return [name, target.what, f"{target.relation} {target.bound:g}", *outcome]


def targets(workloads: Sequence[Workload], results: Results) -> str:
    rows = [target_row(workload.name, target, results[workload.name])
            for workload in workloads for target in workload.targets]
    return markdown([["Workload", "Figure", "Target", "Measured", ""], *rows]) if rows else ""
