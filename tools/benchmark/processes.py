"""Starts the programs that are measured, waits for them, and reads what they used."""

import functools
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from . import cache
from .cgroup import Cgroup
from .model import KIB, Failed, Unavailable

Command = Sequence[str | Path]

MOUNT_SECONDS = 30
UNMOUNT_SECONDS = 5
WATCH_SECONDS = 0.005


def find_program(name: str | Path) -> str:
    path = shutil.which(str(name))
    if path is None:
        raise Unavailable(f"{name} is not installed: tools/bench --setup")
    return path


@functools.cache
def program_files(name: str | Path) -> list[Path]:
    path = find_program(name)
    libraries = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    return [Path(file) for file in [path, *re.findall(r"=> (/\S+)", libraries)]]


def preload(command: Command) -> None:
    """Caches a command's program, and any that it names by path, with their libraries, so that
    loading them is no part of a run."""
    wrapped = [word for word in command[1:] if os.path.isabs(word) and shutil.which(word)]
    for name in (command[0], *wrapped):
        cache.fill(program_files(name))


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace").strip()


@contextmanager
def started(command: Command, group: Cgroup | None, output: IO[bytes] | None,
            errors: IO[bytes] | None) -> Iterator["subprocess.Popen[bytes]"]:
    """On leaving, kills the process and its children unless it has been waited for."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
                          preexec_fn=group.join if group else None,
                          start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_watching(process: "subprocess.Popen[bytes]", watch: Callable[[], None]) -> None:
    with open(os.pidfd_open(process.pid), "rb") as ended:
        while not select.select([ended], [], [], WATCH_SECONDS)[0]:
            watch()


def run_together(commands: Sequence[Command], group: Cgroup | None, ok_exit: Collection[int] = (0,),
                 watch: Callable[[], None] | None = None) -> tuple[float, str]:
    """Runs the commands at once. Returns the seconds until the last has ended, and their output."""
    with (tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors,
          ExitStack() as stack):
        running = [stack.enter_context(started(commands[0], group, output, errors))]
        # Only now, because the first move into a cgroup can take tens of milliseconds.
        start = time.monotonic()
        running += [stack.enter_context(started(command, group, output, errors))
                    for command in commands[1:]]
        for process in running:
            if watch:
                wait_watching(process, watch)
            process.wait()
        seconds = time.monotonic() - start

        for command, process in zip(commands, running):
            if process.returncode not in ok_exit:
                raise Failed(f"{' '.join(map(str, command))} exited with {process.returncode}: "
                             f"{text_of(errors)[-1000:]}")
        printed = text_of(output)
    return seconds, printed


def unmount(daemon: "subprocess.Popen[bytes]", mountpoint: Path) -> None:
    subprocess.run(["fusermount3", "-uzq", mountpoint], stderr=subprocess.DEVNULL)
    try:
        daemon.wait(UNMOUNT_SECONDS)
    except subprocess.TimeoutExpired:
        # A mount namespace that somebody made meanwhile holds a copy of the mount.
        daemon.terminate()
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(UNMOUNT_SECONDS)


@contextmanager
def mounted(daemon: Command, mountpoint: Path, group: Cgroup | None = None) -> Iterator[int]:
    """Runs a FUSE daemon that stays in the foreground, and yields its process id once it serves."""
    with started(daemon, group, None, None) as process:
        try:
            deadline = time.monotonic() + MOUNT_SECONDS
            while not mountpoint.is_mount():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Failed(f"{daemon[0]} did not mount {mountpoint}")
                time.sleep(0.005)
            yield process.pid
        finally:
            unmount(process, mountpoint)


def peak_resident(pid: int) -> int:
    """The most memory that a running process has held, plus that of each of its children."""
    process = Path(f"/proc/{pid}")
    peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
    children: list[str] = []
    for listing in process.glob("task/*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            children += listing.read_text().split()
    return (int(peak[1]) * KIB if peak else 0) + sum(peak_resident(int(pid)) for pid in children)


@contextmanager
def plain_errors(program: str) -> Iterator[None]:
    """Ends the program with one line on a failure or a signal, after unmounting and cleaning up."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (Failed, OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"{program}: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit(f"{program}: interrupted") from None
