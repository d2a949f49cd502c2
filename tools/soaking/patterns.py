"""The ways in which a reader goes through an open file."""

import fcntl
import mmap
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmark.model import KIB, MIB

from .visit import OpenFile

SIZES = (4 * KIB, 8 * KIB, 10 * KIB, 65537, 128 * KIB, 128 * KIB, MIB, MIB + 512, 3 * MIB)
LOCKS: tuple[Callable[[int, int], object], ...] = (fcntl.flock, fcntl.lockf)
PIPE_SIZE = 64 * KIB
IDLE_SECONDS = 1.1


def onward(file: OpenFile, offset: int = 0, between: Callable[[int, int], object] | None = None,
           ) -> int:
    """Reads to the end, which it returns. `between` is given each range after it was read."""
    size = file.rng.choice(SIZES)
    while length := file.read(offset, size):
        if between:
            between(offset, length)
        offset += length
    return offset


def sequential(file: OpenFile) -> None:
    onward(file)


def twice(file: OpenFile) -> None:
    end = onward(file)
    size = file.rng.choice(SIZES)
    for offset in range(0, end, size):
        if file.rng.random() < 0.1:
            file.provoke(offset)
        file.read(offset, min(size, end - offset), again=True)


def rereading(file: OpenFile) -> None:
    """As a tool does that meets a torn page."""
    def sometimes_again(offset: int, length: int) -> None:
        if file.rng.random() < 0.2:
            skipped = file.rng.choice((0, file.rng.randrange(length)))
            file.provoke(offset + skipped)
            file.read(offset + skipped, length - skipped, again=True)

    onward(file, between=sometimes_again)


def locking(file: OpenFile) -> None:
    lock = file.rng.choice(LOCKS)

    def sometimes_lock(offset: int, length: int) -> None:
        if file.rng.random() < 0.1:
            file.provoke(offset + length)
            lock(file.fd, fcntl.LOCK_SH)
            file.expect_fresh_bytes()
            lock(file.fd, fcntl.LOCK_UN)

    onward(file, between=sometimes_lock)


def pausing(file: OpenFile) -> None:
    pause_at = file.rng.randint(0, file.file.capacity)

    def pause_once(offset: int, length: int) -> None:
        if offset <= pause_at < offset + length:
            file.provoke(offset + length)
            time.sleep(IDLE_SECONDS)
            file.expect_fresh_bytes()

    onward(file, between=pause_once)


def following(file: OpenFile) -> None:
    offset = 0
    for _ in range(5):
        offset = onward(file, offset)
        file.provoke(offset)


def backward(file: OpenFile) -> None:
    size = file.rng.choice(SIZES)
    for offset in reversed(range(0, file.file.capacity, size)):
        file.read(offset, size)


def jumping(file: OpenFile) -> None:
    for _ in range(20):
        offset = file.rng.randint(0, file.file.capacity)
        size = file.rng.choice((1, 100, *SIZES[:5]))
        for step in range(file.rng.choice((1, 1, 8))):
            file.read(offset + step * size, size)


def direct(file: OpenFile) -> None:
    offset = 0
    with mmap.mmap(-1, 256 * KIB) as aligned:
        while length := os.readv(file.fd, [aligned]):
            file.check(offset, aligned[:length])
            offset += length
    file.check_end(offset)


def through_pipe(file: OpenFile, move: Callable[[int, int], int]) -> None:
    """`move` is given the pipe and an offset."""
    outlet, inlet = os.pipe()
    try:
        offset = 0
        while length := move(inlet, offset):
            file.check(offset, os.read(outlet, length))
            offset += length
            if file.rng.random() < 0.2:
                file.provoke(offset)
        file.check_end(offset)
    finally:
        os.close(outlet)
        os.close(inlet)


def spliced(file: OpenFile) -> None:
    splice = getattr(os, "splice")  # which older mypy does not know
    through_pipe(file, lambda pipe, offset: int(splice(file.fd, pipe, PIPE_SIZE, offset)))


def sent(file: OpenFile) -> None:
    through_pipe(file, lambda pipe, offset: os.sendfile(pipe, file.fd, offset, PIPE_SIZE))


def mapped(file: OpenFile) -> None:
    """The kernel copies the pages out, so one that fails is an error and not a SIGBUS."""
    size = os.fstat(file.fd).st_size
    if size == 0:
        file.check_end(0)
        return
    try:
        mapping = mmap.mmap(file.fd, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
    except ValueError:  # it has just shrunk
        return

    def move(pipe: int, offset: int) -> int:
        with memoryview(mapping) as whole, whole[offset:offset + PIPE_SIZE] as piece:
            return os.write(pipe, piece)

    with mapping:
        through_pipe(file, move)


@dataclass(frozen=True)
class Pattern:
    read: Callable[[OpenFile], None]
    through_pages: bool = False  # the mirror's own, in which a range that is read again may be old
    flags: int = 0


SEQUENTIAL = Pattern(sequential)
PATTERNS = (
    SEQUENTIAL, *map(Pattern, (twice, rereading, locking, pausing, following, backward, jumping)),
    Pattern(direct, flags=os.O_DIRECT),
    *(Pattern(read, through_pages=True) for read in (spliced, sent, mapped)),
)
