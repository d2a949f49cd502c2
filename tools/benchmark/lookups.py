"""Point look-ups with pgbench, and the latency of each."""

import bisect
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import processes
from .cluster import Server
from .model import Failed

SCRIPT = """\
\\set aid random(1, :accounts)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
"""
CPUS_PER_CLIENT = 3
UNTIL_STOPPED = 7 * 24 * 3600


@dataclass
class Queries:
    """In the order in which they ended."""

    ends: list[float] = field(default_factory=list)  # seconds since 1970
    microseconds: list[int] = field(default_factory=list)

    def between(self, start: float, end: float) -> list[int]:
        return self.microseconds[bisect.bisect_left(self.ends, start):
                                 bisect.bisect_left(self.ends, end)]

    def rate(self, start: float, end: float) -> float:
        return len(self.between(start, end)) / (end - start)

    def p99(self, start: float, end: float) -> float:
        """Where no query ended, one took at least the whole time."""
        times = sorted(self.between(start, end))
        return times[len(times) * 99 // 100] if times else (end - start) * 1e6


def read_logs(logs: list[Path]) -> Iterator[tuple[float, int]]:
    for log in logs:
        with log.open() as lines:
            for line in lines:
                if line.endswith("\n"):  # The last one was cut short.
                    _, _, latency, _, seconds, microseconds = line.split()
                    yield int(seconds) + int(microseconds) / 1e6, int(latency)


@contextmanager
def running(server: Server, accounts: int, scratch: Path) -> Iterator[Queries]:
    """Looks up the first so many accounts without rest. What it yields is filled on leaving."""
    clients = max(1, len(os.sched_getaffinity(0)) // CPUS_PER_CLIENT)
    queries = Queries()
    with tempfile.TemporaryDirectory(dir=scratch) as name, tempfile.TemporaryFile() as errors:
        folder = Path(name)
        (folder / "script").write_text(SCRIPT)
        command = server.client(
            "pgbench", "--no-vacuum", "--protocol=prepared", f"--client={clients}",
            f"--jobs={clients}", f"--time={UNTIL_STOPPED}", f"--define=accounts={accounts}",
            f"--file={folder}/script@1", "--log", f"--log-prefix={folder}/log", server.conninfo)
        with processes.started(command, None, errors, errors) as pgbench:
            yield queries
            if pgbench.poll() is not None:
                raise Failed(f"pgbench stopped: {processes.text_of(errors)[-1000:]}")
        for end, latency in sorted(read_logs(list(folder.glob("log.*")))):
            queries.ends.append(end)
            queries.microseconds.append(latency)
