"""Daemons, and the ways in which one of them is made to end, over and over."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from benchmark.model import MIB, Failed
from benchmark.processes import Command

from . import kernel, limits, processes
from .board import Actor, Count
from .limits import Limits, Program
from .world import Mountpoint, World

OPTIONS = ("reads=window", "reads=direct", "io=buffered", "tuning=off", "cached=ignore",
           "rate=100M", "rate=auto", "depth=16", "read_size=64K", "hugepages=off", "allow_other")


def is_mounted(mountpoint: Mountpoint) -> bool:
    try:
        return mountpoint.path.stat().st_dev != mountpoint.path.parent.stat().st_dev
    except OSError:
        return False


def unmount(mountpoint: Mountpoint, flags: int) -> None:
    with suppress(OSError):  # It is busy, which MNT_FORCE says after its work, or gone already.
        kernel.unmount(mountpoint.path, flags)


@contextmanager
def mounted(world: World, actor: Actor, mountpoint: Mountpoint, options: list[str],
            limited: Limits) -> Iterator[Program]:
    mountpoint.windows_for_all.set("reads=window" in options)
    mountpoint.lacks_descriptors.set(limited.descriptors is not None)
    command: Command = ["quietfs", "-f", world.source, mountpoint.path,
                        "-o", ",".join([*options, limited.options])]
    with limits.started(world, actor, command, limited) as daemon:
        try:
            processes.wait_until(actor, lambda: daemon.has_ended() or is_mounted(mountpoint),
                                 world.settings.patience)
            if not is_mounted(mountpoint):
                raise Failed(f"{actor.doing} did not mount: {daemon.said()}")
            mountpoint.trouble.end()
            yield daemon
        finally:
            mountpoint.trouble.begin()
            unmount(mountpoint, kernel.MNT_FORCE | kernel.MNT_DETACH)


def by_signal(daemon: Program, mountpoint: Mountpoint) -> None:
    daemon.stop(daemon.actor.rng.choice((signal.SIGKILL, signal.SIGTERM)), (0, 1))
    daemon.actor.count(Count.DAEMONS_KILLED)


def by_signal_while_paused(daemon: Program, mountpoint: Mountpoint) -> None:
    """With every reader's request queued."""
    quietfs = os.readlink(f"/proc/{daemon.process.pid}/exe")
    subprocess.run([quietfs, "set", str(daemon.process.pid), "pause"], capture_output=True)
    daemon.actor.rest(0.5)
    by_signal(daemon, mountpoint)


def by_killing_its_helper_first(daemon: Program, mountpoint: Mountpoint) -> None:
    for pid in set(processes.members(daemon.process.pid)) - {daemon.process.pid}:
        os.kill(pid, signal.SIGKILL)
    daemon.actor.rest(1)
    by_signal(daemon, mountpoint)


def by_unmount(daemon: Program, mountpoint: Mountpoint) -> None:
    if daemon.actor.rng.random() < 0.75:
        unmount(mountpoint, kernel.MNT_FORCE)
    unmount(mountpoint, kernel.MNT_DETACH)
    daemon.expect_exit((0, 1), "the unmount")
    daemon.actor.count(Count.UNMOUNTS)


def endings(actor: Actor) -> Iterator[Callable[[Program, Mountpoint], None]]:
    while True:
        yield by_signal
        yield by_unmount
        yield actor.rng.choice((by_signal, by_signal_while_paused, by_killing_its_helper_first))


def batter(world: World, actor: Actor) -> None:
    for end in endings(actor):
        options = actor.rng.sample(OPTIONS, actor.rng.choice((0, 1, 1, 2, 3)))
        options = list({option.partition("=")[0]: option for option in options}.values())
        with mounted(world, actor, world.battered, options,
                     limits.draw(actor.rng, least_budget=2 * MIB)) as daemon:
            actor.rest(world.interval(actor.rng, 6))
            world.battered.trouble.begin()
            if daemon.has_ended():
                daemon.expect_exit((), "no fault")
            else:
                end(daemon, world.battered)
        if not actor.rest(0):
            return
