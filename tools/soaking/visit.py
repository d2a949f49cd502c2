"""One reader's use of one mirror, and of one open file there: what it may be given, and which
errors it must put up with."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .board import Actor, Count, Finding
from .ledger import Entries
from .tree import FRAIL_VOLUME, File, Kind
from .world import Mountpoint, World

# A settled file's attributes may be 10 ms old, which the kernel rounds up to its ticks.
ATTRIBUTE_SECONDS = 0.05
WRITER_SECONDS = 0.02
# A mapping's failed page shows as EFAULT, since the kernel copies it out for us.
READ_ERRORS = (errno.EIO, errno.EFAULT)
LIMIT_ERRORS = (errno.EMFILE, errno.ENOLCK)


class Leave(Exception):
    """The reader is called away."""


class Visit:
    def __init__(self, world: World, actor: Actor, mountpoint: Mountpoint) -> None:
        self.world, self.actor, self.mountpoint = world, actor, mountpoint
        self._mount_mark = mountpoint.trouble.mark()
        self._device_mark = world.remembered_damage.mark()
        self.windows_for_all = bool(mountpoint.windows_for_all)
        self._lacks_descriptors = bool(mountpoint.lacks_descriptors)

    @property
    def is_disturbed(self) -> bool:
        return self.mountpoint.trouble.since(self._mount_mark)

    def step(self) -> None:
        self.actor.beat()
        if self.world.board.ending or self.mountpoint.is_resting:
            raise Leave

    def checked(self, file: File, length: int) -> None:
        self.actor.count(Count.MIRROR_BYTES, length)
        if file.kind is not Kind.STILL:
            self.actor.count(Count.LIVE_BYTES, length)

    def excuses(self, file: File, number: int | None, through_pages: bool) -> bool:
        """Whether an error has a cause that the manual names."""
        if self.is_disturbed or (self._lacks_descriptors and number in LIMIT_ERRORS):
            return True
        if file.volume == FRAIL_VOLUME:
            return number in READ_ERRORS and self.world.remembered_damage.since(self._device_mark)
        if file.kind is Kind.REPLACED:
            return number in (errno.ENOENT, errno.ESTALE)
        return file.kind is Kind.RESIZED and (
            number == errno.ESTALE or (through_pages and number in READ_ERRORS))

    @contextmanager
    def judging_errors(self, file: File, through_pages: bool) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self.excuses(file, error.errno, through_pages):
                self.actor.count(Count.ERRORS)
            else:
                self.actor.report(Finding.ERROR, f"{file.path}: {error}")

    @contextmanager
    def opened(self, file: File, through_pages: bool, flags: int = 0) -> Iterator["OpenFile"]:
        before = self.world.ledger.done.copy()
        if through_pages and file.kind is Kind.RESIZED:
            time.sleep(ATTRIBUTE_SECONDS)
        fd = os.open(self.mountpoint.path / file.path, os.O_RDONLY | flags)
        try:
            if self.is_disturbed:  # it may be the next daemon's, with other options
                raise Leave
            reading = OpenFile(self, file, fd, before, through_pages)
            yield reading
        finally:
            os.close(fd)
        # Only now, since a close that fails takes back a read that was cut short.
        if reading.false_end:
            self.actor.report(Finding.WRONG, reading.false_end)
        self.actor.count(Count.FILES)


class OpenFile:
    """Holds each read to the rule of freshness."""

    def __init__(self, visit: Visit, file: File, fd: int, before_open: Entries,
                 through_pages: bool) -> None:
        self.visit, self.file, self.fd = visit, file, fd
        self.rng = visit.actor.rng
        self.false_end: str | None = None
        self._ledger = visit.world.ledger
        self._before_open = before_open
        # The ledger speaks of whichever file has the name, and this one may lose it.
        is_replaced = file.kind is Kind.REPLACED
        self._is_always_fresh = not (is_replaced or through_pages)
        self._oldest = before_open if is_replaced else self._ledger.done.copy()
        self._newest = self._ledger.begun.copy() if is_replaced else self._ledger.begun

    def expect_fresh_bytes(self) -> None:
        """Nothing that was read ahead until now may be served any more."""
        if self._is_always_fresh:
            self._oldest = self._ledger.done.copy()

    def provoke(self, offset: int) -> None:
        """Asks the writer for a change there. Chance alone rarely hits what was read ahead."""
        if self.file.kind is not Kind.STILL and offset < self.file.capacity:
            self.visit.world.wish.make(self.file.number, offset)
            time.sleep(WRITER_SECONDS)

    def read(self, offset: int, length: int, again: bool = False) -> int:
        before = self._ledger.done.copy() if self._is_always_fresh else None
        data = os.pread(self.fd, length, offset)
        self.check(offset, data, before if again else None)
        if len(data) < length:
            self.check_end(offset + len(data), before)
        return len(data)

    def check(self, offset: int, data: bytes, oldest: Entries | None = None) -> None:
        wrong = self._ledger.wrong_bytes(self.file, offset, data, oldest or self._oldest,
                                         self._newest)
        if wrong:
            self.visit.actor.report(Finding.WRONG, f"{wrong} ({len(data)} read at {offset})")
            raise Leave
        self.visit.checked(self.file, len(data))
        self.visit.step()

    def check_end(self, end: int, oldest: Entries | None = None) -> None:
        self.false_end = self.false_end or self._ledger.false_end(
            self.file, end, oldest or self._before_open, self._newest)
