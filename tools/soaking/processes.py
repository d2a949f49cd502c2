"""Starting processes, and telling whether they end."""

import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmark.model import Failed

from .board import Actor, Finding

# So many times the patience goes to a process that is at work, but cannot show its progress.
LONGER = 5


def fork(function: Callable[[], int | None]) -> int:
    """Calls the function in a process that leads a group of its own, and returns its id."""
    sys.stdout.flush()
    if pid := os.fork():
        with suppress(ProcessLookupError):
            os.setpgid(pid, pid)
        return pid
    status = 1
    try:
        os.setpgid(0, 0)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        status = function() or 0
        sys.stdout.flush()
    except (Failed, subprocess.CalledProcessError) as error:
        print(f"tools/soak: {error}", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def stat_fields(task: Path) -> list[str]:
    """From the state on."""
    return (task / "stat").read_text().rpartition(")")[2].split()


def groups() -> dict[int, int]:
    """The group of each process."""
    found = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            found[pid] = os.getpgid(pid)
    return found


def lives(pid: int) -> bool:
    """Whether it has a thread that has not ended."""
    try:
        fields = stat_fields(Path(f"/proc/{pid}"))
    except (FileNotFoundError, ProcessLookupError):
        return False
    return fields[0] not in "ZX" or int(fields[17]) > 1


def members(group: int) -> list[int]:
    return [pid for pid, its_group in groups().items() if its_group == group and lives(pid)]


def wants_cpu(group: int) -> bool:
    for pid in members(group):
        with suppress(OSError):
            if any(stat_fields(task)[0] == "R" for task in Path(f"/proc/{pid}/task").iterdir()):
                return True
    return False


def whereabouts(group: int) -> str:
    """A line for each place in the kernel where a thread of the group waits."""
    lines = set()
    for pid in members(group):
        with suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                place = (task / "wchan").read_text()
                name = (task / "comm").read_text().strip()
                lines.add(f"\n    {name} ({pid}), state {stat_fields(task)[0]}, in {place}")
    return "".join(sorted(lines))


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)


def wait_until(actor: Actor, condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        actor.beat()
        time.sleep(0.05)
    return True


def expect_end(actor: Actor, group: int, patience: float, why: str) -> bool:
    """Reports a group that does not end by itself, and then one that SIGKILL does not end."""
    if wait_until(actor, lambda: not members(group), patience):
        return True
    actor.report(Finding.HANG, f"still there {patience:g} s after {why}{whereabouts(group)}")
    signal_group(group, signal.SIGKILL)
    if not wait_until(actor, lambda: not members(group), patience):
        actor.report(Finding.UNKILLABLE, f"{patience:g} s after SIGKILL{whereabouts(group)}")
    return False
