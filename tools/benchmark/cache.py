"""Counts, drops and fills the cached pages of single files. Counting changes no access time."""

import ctypes
import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .model import GIB, MIB

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.mmap.restype = ctypes.c_void_p
LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
LIBC.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
MAP_FAILED = ctypes.c_void_p(-1).value


@contextmanager
def opened(path: Path) -> Iterator[int]:
    """Raises PermissionError for another user's file, about which mincore would lie anyway."""
    fd = os.open(path, os.O_RDONLY | os.O_NOATIME | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield fd
    finally:
        os.close(fd)


def last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def page_states(fd: int, offset: int, length: int) -> bytes:
    address = LIBC.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, fd, offset)
    if address == MAP_FAILED:
        raise last_error()
    try:
        pages = ctypes.create_string_buffer(-(-length // mmap.PAGESIZE))
        if LIBC.mincore(address, length, pages) != 0:
            raise last_error()
        return pages.raw
    finally:
        LIBC.munmap(address, length)


def residence(files: Iterable[Path]) -> bytes:
    """A byte for each page: 1 if it is cached, else 0."""
    states = bytearray()
    for path in files:
        with opened(path) as fd:
            size = os.fstat(fd).st_size
            for offset in range(0, size, GIB):
                states += page_states(fd, offset, min(GIB, size - offset))
    return bytes(states)


def cached_bytes(files: Iterable[Path]) -> int:
    return sum(residence([path]).count(1) for path in files) * mmap.PAGESIZE


def drop(files: Iterable[Path]) -> None:
    """Dirty pages stay: sync first."""
    for path in files:
        with opened(path) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def fill(files: Iterable[Path]) -> None:
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.read(MIB):
                pass


def sync_file_system(path: Path) -> None:
    with opened(path) as fd:
        if LIBC.syncfs(fd) != 0:
            raise last_error()
