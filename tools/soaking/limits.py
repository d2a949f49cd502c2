"""Starts the programs under test, sometimes with little memory, descriptors or locked memory."""

import os
import random
import resource
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from benchmark.cgroup import Cgroup
from benchmark.model import KIB, MIB
from benchmark.processes import Command

from . import kernel, processes
from .board import Actor, Count, Finding
from .world import World

# Under systemd, the programs would otherwise move to a scope of their own, out of our cgroups.
STAY_IN_PLACE = "cpu_weight=100"
# What a program may use beyond `memory=`: code, stacks, and the kernel's memory on its behalf.
ALLOWANCE = 40 * MIB


@dataclass(frozen=True)
class Limits:
    budget: int | None = None  # `memory=`, in a cgroup that has only the allowance on top
    descriptors: int | None = None
    locked: int | None = None

    @property
    def options(self) -> str:
        return STAY_IN_PLACE + (f",memory={self.budget // MIB}M" if self.budget else "")

    def impose(self, group: Cgroup | None) -> None:
        os.setpgid(0, 0)
        if group:
            group.join()
        if self.descriptors:
            resource.setrlimit(resource.RLIMIT_NOFILE, (self.descriptors,) * 2)
        if self.locked is not None:
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (self.locked,) * 2)
            kernel.call("prctl", kernel.PR_CAPBSET_DROP, kernel.CAP_IPC_LOCK)


def draw(rng: random.Random, least_budget: int) -> Limits:
    if rng.random() < 0.5:
        return Limits()
    return Limits(rng.choice((None, least_budget, 2 * least_budget)),
                  rng.choice((None, 32, 64, 128)), rng.choice((None, 0, 64 * KIB)))


class Program:
    """A running command of quietfs, with whatever it starts."""

    def __init__(self, actor: Actor, process: "subprocess.Popen[bytes]", log: IO[bytes],
                 patience: float) -> None:
        self.actor, self.process, self.patience = actor, process, patience
        self._log = log

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def said(self) -> str:
        start = max(0, os.fstat(self._log.fileno()).st_size - 1000)
        text = os.pread(self._log.fileno(), 1000, start).decode(errors="replace")
        return f"exit code {self.process.poll()}" + "".join(f"\n    {line}"
                                                            for line in text.splitlines())

    def expect_exit(self, codes: Collection[int], why: str) -> None:
        """It must end, with its helpers, and not by a crash or for lack of memory."""
        if (processes.expect_end(self.actor, self.process.pid, self.patience, why)
                and self.process.wait() not in codes):
            self.actor.report(Finding.CRASH, f"after {why}: {self.said()}")

    def stop(self, number: signal.Signals, codes: Collection[int]) -> None:
        self.process.send_signal(number)
        if number == signal.SIGKILL and not processes.wait_until(self.actor, self.has_ended,
                                                                 self.patience):
            self.actor.report(Finding.UNKILLABLE, processes.whereabouts(self.process.pid))
        else:
            self.expect_exit((*codes, -number), number.name)


@contextmanager
def started(world: World, actor: Actor, command: Command, limits: Limits,
            output: IO[bytes] | None = None) -> Iterator[Program]:
    """The command's first word is a program under test."""
    with ExitStack() as stack:
        group = None
        if limits.budget and not world.settings.is_sanitized:
            group = stack.enter_context(world.cgroup.child(limits.budget + ALLOWANCE))
        actor.count(Count.TIGHT, limits != Limits())
        actor.doing = f"`{' '.join(map(str, command))}` under {limits}"
        log = stack.enter_context(tempfile.TemporaryFile(dir=world.scratch))
        process = subprocess.Popen([world.settings.programs / command[0], *command[1:]],
                                   stdin=subprocess.DEVNULL, stdout=output, stderr=log,
                                   preexec_fn=lambda: limits.impose(group))
        try:
            yield Program(actor, process, log, world.settings.patience)
        finally:
            processes.signal_group(process.pid, signal.SIGKILL)
            process.poll()
