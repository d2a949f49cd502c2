"""The source's file systems, on loop devices that fail and fill."""

import fcntl
import os
import struct
import subprocess
import tempfile
from contextlib import suppress

from benchmark.model import KIB, MIB

from .board import Actor, Count
from .tree import FRAIL_VOLUME, LIVE_VOLUMES
from .world import World

LIVE_SIZE = 320 * MIB  # sparse; XFS refuses less than 300 MiB
FRAIL_SIZE = 24 * MIB
# No failure reaches the metadata: ext4 itself would list an unreadable directory as empty.
FRAIL_METADATA = MIB
# A daemon tries a bad sector again after a minute, and a busy one may be late to note it.
DAMAGE_SECONDS = 75
MKFS = {
    "ext4": ["mkfs.ext4", "-q", "-b4096", "-m0", "-Enodiscard,lazy_journal_init=1"],
    "xfs": ["mkfs.xfs", "-q", "-K"],
    "btrfs": ["mkfs.btrfs", "-q", "-K"],
    FRAIL_VOLUME: ["mkfs.ext4", "-q", "-b4096", "-N64", "-O^has_journal,^resize_inode"],
}
LOOP_SET_STATUS64, LOOP_GET_STATUS64 = 0x4C04, 0x4C05
LOOP_INFO_SIZE, SIZE_LIMIT_OFFSET = 232, 32


def make(world: World) -> None:
    """`mount -o loop` makes devices that detach themselves, and the images have no name."""
    for volume, mkfs in MKFS.items():
        (world.source / volume).mkdir(parents=True)
        with tempfile.NamedTemporaryFile(dir=world.scratch) as image:
            image.truncate(FRAIL_SIZE if volume == FRAIL_VOLUME else LIVE_SIZE)
            subprocess.run([*mkfs, image.name], check=True, stdout=subprocess.DEVNULL)
            subprocess.run(["mount", "-o", "loop,strictatime", image.name, world.source / volume],
                           check=True)


def seal_frail(world: World) -> None:
    subprocess.run(["mount", "-o", "remount,ro", world.source / FRAIL_VOLUME], check=True)


def limit_device(fd: int, size: int) -> None:
    """Reads past `size` fail, until it is set to 0. The data stays."""
    info = bytearray(LOOP_INFO_SIZE)
    fcntl.ioctl(fd, LOOP_GET_STATUS64, info)
    struct.pack_into("Q", info, SIZE_LIMIT_OFFSET, size)
    fcntl.ioctl(fd, LOOP_SET_STATUS64, info)


def fail_device(world: World, actor: Actor) -> None:
    name = subprocess.run(["findmnt", "-no", "SOURCE", "--mountpoint", world.source / FRAIL_VOLUME],
                          check=True, capture_output=True, text=True).stdout.strip()
    with open(name, "rb", buffering=0) as device:
        while actor.rest(world.interval(actor.rng, 15)):
            world.remembered_damage.begin()
            world.device_trouble.begin()
            limit_device(device.fileno(), actor.rng.randrange(FRAIL_METADATA, 10 * MIB, 4 * KIB))
            actor.count(Count.DEVICE_FAILURES)
            actor.rest(world.interval(actor.rng, 4))
            limit_device(device.fileno(), 0)
            # A read that was sent to the failing device may still be on its way to its reader.
            actor.rest(1)
            world.device_trouble.end()
            if actor.rng.random() < 0.1 and actor.rest(DAMAGE_SECONDS):
                world.remembered_damage.end()
                actor.rest(world.interval(actor.rng, 30))


def fill_volumes(world: World, actor: Actor) -> None:
    while actor.rest(world.interval(actor.rng, 10)):
        with tempfile.TemporaryFile(dir=world.source / actor.rng.choice(LIVE_VOLUMES)) as filler:
            for step in (16 * MIB, MIB, 64 * KIB, 4 * KIB):
                with suppress(OSError):
                    while actor.rest(0):
                        os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
            actor.count(Count.DEVICE_FILLS)
            actor.rest(world.interval(actor.rng, 5))
