"""Makes the tree, and then never leaves it alone."""

import errno
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import content, kernel
from .board import Actor, Count
from .tree import BLOCK, File, Kind, blocks_of
from .world import World

SETTLING = 10.5  # seconds


@contextmanager
def opened(path: Path, flags: int = 0) -> Iterator[int]:
    fd = os.open(path, os.O_RDWR | flags, 0o644)
    try:
        yield fd
    finally:
        os.close(fd)


def write_all(fd: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:], offset + done)


def evict(fd: int) -> None:
    """So that the next read goes to the drive."""
    os.fdatasync(fd)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def populate(world: World) -> None:
    for directory in world.tree.directories:
        (world.source / directory).mkdir()
    for file in world.tree.files:
        with (opened(world.source / file.path, os.O_CREAT) as fd,
              world.ledger.writing(file, 0, file.capacity) as data):
            write_all(fd, data, 0)
    for files in world.tree.directories.values():
        with opened(world.source / files[0].path) as fd:
            kernel.call("syncfs", fd)
        for file in files:
            with opened(world.source / file.path) as fd:
                evict(fd)


class Writer:
    def __init__(self, world: World, actor: Actor) -> None:
        self.world, self.ledger = world, world.ledger
        self.actor, self.rng = actor, actor.rng

    def some_range(self, file: File, place: int) -> tuple[int, int]:
        start = place - place % BLOCK
        return start, min(file.capacity, start + self.rng.choice((1, 1, 4, 32, 128)) * BLOCK)

    def overwrite(self, file: File, fd: int, place: int) -> None:
        start, end = self.some_range(file, place)
        with self.ledger.writing(file, start, end) as data:
            # A full btrfs would answer a write to a mapping with SIGBUS.
            if file.volume != "btrfs" and self.rng.random() < 0.2:
                with mmap.mmap(fd, file.capacity) as mapping:
                    mapping[start:end] = data
            else:
                write_all(fd, data, start)

    def punch_and_fill(self, file: File, fd: int, place: int) -> None:
        start, end = self.some_range(file, place)
        for index in blocks_of(start, end)[:16]:
            offset = index * BLOCK
            with self.ledger.writing(file, offset, min(end, offset + BLOCK)) as data:
                if content.HOLE.startswith(data):
                    kernel.punch_hole(fd, offset, BLOCK)
                else:
                    write_all(fd, data, offset)

    def resize(self, file: File, fd: int, place: int) -> None:
        size = os.fstat(fd).st_size
        if size == file.capacity or self.rng.random() < 0.3:
            size = 0 if self.rng.random() < 0.1 else self.rng.randint(min(place, size // 2), size)
            with self.ledger.cutting(file, size):
                os.ftruncate(fd, size)
            if self.rng.random() < 0.5:
                return
        start = size - size % BLOCK
        end = min(file.capacity, size + self.rng.randint(1, file.capacity // 2))
        with self.ledger.writing(file, start, end) as data:
            write_all(fd, data, start)

    def replace(self, file: File) -> None:
        path = self.world.source / file.path
        successor = path.with_suffix(".new")
        size = self.rng.randint(1, file.capacity)
        path.parent.mkdir(exist_ok=True)
        with self.ledger.cutting(file, size), self.ledger.writing(file, 0, size) as data:
            try:
                with opened(successor, os.O_CREAT | os.O_EXCL) as fd:
                    write_all(fd, data, 0)
                successor.replace(path)
            finally:
                successor.unlink(missing_ok=True)

    def remove_directory(self, directory: str) -> None:
        for file in self.world.tree.directories[directory]:
            with self.ledger.cutting(file, 0):
                (self.world.source / file.path).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            (self.world.source / directory).rmdir()

    def change(self, file: File, place: int) -> None:
        if file.kind is Kind.REPLACED:
            if self.rng.random() < 0.001:
                self.remove_directory(file.directory)
            else:
                self.replace(file)
            return
        changes = {Kind.OVERWRITTEN: self.overwrite, Kind.SPARSE: self.punch_and_fill,
                   Kind.RESIZED: self.resize}
        with opened(self.world.source / file.path) as fd:
            changes[file.kind](file, fd, place)
            if self.rng.random() < 0.1:
                evict(fd)

    def run(self) -> None:
        live = [file for file in self.world.tree.files if file.kind is not Kind.STILL]
        weights = [0.2 if file.kind is Kind.REPLACED else 1 for file in live]
        changed = dict.fromkeys(live, time.monotonic())
        while self.actor.rest(self.rng.uniform(0, 0.004)):
            if wish := self.world.wish.take():
                file, place = self.world.tree.files[wish[0]], wish[1]
            else:
                [file] = self.rng.choices(live, weights)
                place = self.rng.randrange(file.capacity)
            # A calm file is best changed under a reader, once it has settled.
            if file.is_calm and time.monotonic() - changed[file] < SETTLING * (1 if wish else 2):
                continue
            changed[file] = time.monotonic()
            self.actor.count(Count.CHANGES)
            try:
                self.change(file, place)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                self.actor.count(Count.NO_SPACE)
