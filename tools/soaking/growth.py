"""Keeps one daemon for the whole run, and tells whether its memory and descriptors stay flat.

Under load both swing with what happens to be open, so they are taken at rests, when the readers
have gone to the other mirror.
"""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from benchmark.model import KIB, MIB

from . import kernel, mirrors, processes, shared
from .board import Actor, Finding
from .limits import Limits
from .world import World

MOST_RESTS = 12
SECONDS_PER_REST = 30
QUIET_SECONDS = 2.5  # the pool gives its memory back within two
BUDGET = 128 * MIB
# The allocator keeps some of what a busy moment took.
SLACK = 2 * MIB


@dataclass(frozen=True)
class Usage:
    second: int
    memory: int
    descriptors: int


class Usages:
    """In shared memory."""

    def __init__(self) -> None:
        self._count = shared.numbers(1)
        self._rows = [shared.numbers(3) for _ in range(MOST_RESTS)]

    def add(self, usage: Usage) -> None:
        row = self._rows[self._count[0]]
        row[0], row[1], row[2] = usage.second, usage.memory, usage.descriptors
        self._count[0] += 1

    def all(self) -> list[Usage]:
        return [Usage(*row) for row in self._rows[:self._count[0]]]


def growth(usages: list[Usage], judge_memory: bool) -> list[str]:
    """A leak lifts even the lowest of the last third above the highest of the first."""
    third = max(1, len(usages) // 3)
    early, late = usages[:third], usages[-third:]
    found = []
    before, after = max(use.descriptors for use in early), min(use.descriptors for use in late)
    if after > before:
        found.append(f"descriptors at rest went from {before} to {after}")
    before, after = max(use.memory for use in early), min(use.memory for use in late)
    if judge_memory and after > before + SLACK:
        found.append(f"memory at rest went from {before // KIB} to {after // KIB} KiB")
    return found


def usage_of(pid: int, second: float) -> Usage:
    """With its helper."""
    memory = descriptors = 0
    for member in processes.members(pid):
        status = Path(f"/proc/{member}/status").read_text()
        memory += sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status))) * KIB
        descriptors += len(os.listdir(f"/proc/{member}/fd"))
    return Usage(round(second), memory, descriptors)


def at_rest(actor: Actor, pid: int, began: float, last: list[Usage], judge_memory: bool) -> Usage:
    """What looks like growth gets more time, which on a busy machine the daemon may need."""
    for _ in range(processes.LONGER):
        time.sleep(QUIET_SECONDS)
        actor.beat()
        usage = usage_of(pid, time.monotonic() - began)
        if not growth([*last, usage], judge_memory):
            break
    return usage


def watch(world: World, actor: Actor, visitors: list[shared.Flag], usages: Usages) -> None:
    settings, steady = world.settings, world.steady
    rests = max(2, min(MOST_RESTS, int(settings.seconds // SECONDS_PER_REST)))
    with mirrors.mounted(world, actor, steady, [], Limits(BUDGET)) as daemon:
        began = time.monotonic()
        for rest in range(1, rests + 1):
            actor.rest(began + settings.seconds * rest / rests - time.monotonic())
            steady.is_resting.set(True)
            if processes.wait_until(actor, lambda: not any(visitors), settings.patience):
                usages.add(at_rest(actor, daemon.process.pid, began, usages.all()[-1:],
                                   not settings.is_sanitized))
            if daemon.has_ended() or (world.board.ending and rest > 1):
                break
            steady.is_resting.set(rest == rests)
        steady.trouble.begin()
        mirrors.unmount(steady, kernel.MNT_DETACH)
        daemon.expect_exit((0,), "the unmount")
    if len(usages.all()) < 2:
        actor.report(Finding.IDLE, "the daemon was not measured twice")
        return
    for text in growth(usages.all(), not settings.is_sanitized):
        actor.report(Finding.GROWTH, text)
