"""Files that cannot be read to the end, on real file systems."""

import os
from contextlib import contextmanager

from support.cache import evict, opened
from support.commands import run
from support.filesystems import loop_filesystem
from support.trees import MIB, data_extents, write_random

SIZE = 6 * MIB
BAD_OFFSET = 3 * MIB + 64 * 1024


def find_in_image(image, block):
    with opened(image) as fd:
        for start, end in data_extents(fd):
            if (position := os.pread(fd, end - start, start).find(block)) >= 0:
                return start + position
    raise AssertionError("the block is not in the image")


@contextmanager
def damaged_filesystem(kind, mountpoint):
    """Yields the bytes that `damaged` held. `sound`, a few bytes long, is beside it.

    On btrfs the one block at BAD_OFFSET fails its checksum. On ext4 the drive ends there.
    """
    with loop_filesystem(kind, mountpoint):
        (mountpoint / "sound").write_text("sound")
        evict(mountpoint / "sound")
        data = write_random(mountpoint / "damaged", SIZE)
        evict(mountpoint / "damaged")
        run("mount", "-o", "remount,ro", mountpoint)
        device = run("findmnt", "-no", "SOURCE", mountpoint).stdout.strip()
        image = run("losetup", "-nO", "BACK-FILE", device).stdout.strip()
        position = find_in_image(image, data[BAD_OFFSET:BAD_OFFSET + 4096])
        if kind == "btrfs":
            with opened(image, os.O_WRONLY) as fd:
                os.pwrite(fd, bytes([data[BAD_OFFSET] ^ 1]), position)
        else:
            os.truncate(image, position)
            run("losetup", "--set-capacity", device)
        yield data
