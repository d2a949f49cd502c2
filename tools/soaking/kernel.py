"""The system calls that Python lacks."""

import ctypes
import os
from pathlib import Path

CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x20000000, 0x40000000
MNT_FORCE, MNT_DETACH = 1, 2
PR_SET_PDEATHSIG, PR_CAPBSET_DROP = 1, 24
CAP_IPC_LOCK = 14
PUNCH_HOLE_KEEPING_SIZE = 3

LIBC = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes) -> None:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    if getattr(LIBC, name)(*words) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def unmount(path: Path, flags: int) -> None:
    call("umount2", bytes(path), flags)


def punch_hole(fd: int, offset: int, length: int) -> None:
    call("fallocate", fd, PUNCH_HOLE_KEEPING_SIZE, offset, length)
