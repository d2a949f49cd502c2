"""What a workload is: its settings, the figures that it yields and the targets for them."""

import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

# The figures of one run. A key is its column's heading, unit included; a workload may add its own.
Sample = dict[str, float]
SECONDS = "Seconds"
SPEED = "MiB/s"
CPU = "CPU s/GiB"
PEAK = "Peak MiB"
DAEMON = "Daemon MiB"
SLAB = "Slab MiB"
READ = "Read MiB"
CACHED = "Left cached MiB"
EVICTED = "Evicted MiB"
STORED = "Stored MiB"


class Failed(Exception):
    """A run went wrong, and the benchmark must not report a figure for it."""


class Unavailable(Exception):
    """A contender or a workload cannot run here. It is left out, with this reason."""


@dataclass(frozen=True)
class Timeline:
    """One run, as (seconds since the backup started, value)."""

    seconds: float  # that the backup took
    cached: list[tuple[float, float]]  # MiB
    p99: list[tuple[float, float]]  # microseconds


@dataclass
class Table:
    """Every round's sample for each contender, and why the others have none."""

    samples: dict[str, list[Sample]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    timelines: dict[str, list[Timeline]] = field(default_factory=dict)

    def rounds(self) -> int:
        """That every contender has run."""
        return min(map(len, self.samples.values()), default=0)

    def add(self, later: "Table") -> None:
        for row, samples in later.samples.items():
            self.samples.setdefault(row, []).extend(samples)
        for row, timelines in later.timelines.items():
            self.timelines.setdefault(row, []).extend(timelines)
        self.left_out = {row: reason for row, reason in (self.left_out | later.left_out).items()
                         if row not in self.samples}

    def values(self, row: str, column: str) -> list[float]:
        found = [sample[column] for sample in self.samples.get(row, []) if column in sample]
        if not found:
            raise Unavailable(f"no '{column}' for {row}")
        return found

    def median(self, row: str, column: str) -> float:
        return statistics.median(self.values(row, column))

    def ratio(self, row: str, other: str, column: str) -> float:
        divisor = self.median(other, column)
        if divisor == 0:
            raise Unavailable(f"'{column}' is 0 for {other}")
        return self.median(row, column) / divisor


RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "at most": operator.le,
    "below": operator.lt,
}


@dataclass(frozen=True)
class Target:
    """Reads as a sentence: `what` is `relation` (a key of RELATIONS) `bound`."""

    what: str
    relation: str
    bound: float
    figure: Callable[[Table], float]


@dataclass(frozen=True)
class Settings:
    programs: Path  # holds quietfs and quietfs-s3
    options: tuple[str, ...]  # added to every quietfs mount
    variants: tuple[str, ...]  # further contenders: "OPTIONS", or "/PROGRAM[,OPTIONS]"
    only: tuple[str, ...]  # the contenders to run; all if empty
    rounds: int
    size: int  # of the large data sets, in bytes
    data: Path  # generated trees, which may outlive this run
    scratch: Path  # on the same drives, and removed after this run
    earlier_rounds: int = 0  # of the run that this one continues


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    run: Callable[[Settings], Table]
    targets: tuple[Target, ...] = ()
    in_guest: bool = False  # runs on the emulated md RAID0
