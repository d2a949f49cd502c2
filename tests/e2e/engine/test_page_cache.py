"""The source's page cache is left as it was found, in every way of reading."""

import pytest

from support.cache import cached_bytes, evict, opened, warm, wholly_cached_after
from support.commands import run
from support.filesystems import loop_filesystem
from support.processes import without
from support.readers import read_exactly, read_file, tar_of
from support.trees import MIB, random_bytes, write_random

# The file system, its mount options, and whether io_uring is allowed.
WAYS = {
    "direct-ext4": ("ext4", "defaults", True),
    "direct-xfs": ("xfs", "defaults", True),
    "direct-btrfs": ("btrfs", "defaults", True),
    "direct-threads": ("ext4", "defaults", False),
    "journalled-ext4": ("ext4", "data=journal", True),
    "compressed-btrfs": ("btrfs", "compress-force=zstd:1", True),
    "compressed-btrfs-threads": ("btrfs", "compress-force=zstd:1", False),
}


def write_compressible(path, size):
    path.write_bytes(random_bytes(size // 2).hex().encode())


def make_cold(source, files):
    """With data=journal, pages can only be dropped once the journal has been emptied."""
    run("fsfreeze", "--freeze", source)
    run("fsfreeze", "--unfreeze", source)
    evict(*files)
    assert cached_bytes(*files) == 0


@pytest.mark.parametrize("way", WAYS)
def test_backup_neither_caches_nor_evicts(scratch, cleanup, mount, way):
    kind, options, io_uring = WAYS[way]
    source = cleanup.enter_context(loop_filesystem(kind, scratch / kind, options))
    cold = [source / f"small-{number}" for number in range(1000)]
    for path in cold:
        path.write_bytes(path.name.encode().ljust(100))
    cold.append(source / "cold")
    write_compressible(source / "cold", 8 * MIB + 10)
    write_compressible(source / "warm", 4 * MIB)
    expected = tar_of(source)
    make_cold(source, cold)
    mirror = mount(source, prefix=() if io_uring else without("io_uring"))

    def back_up():
        warm(source / "warm")
        assert tar_of(mirror.path) == expected

    assert wholly_cached_after(back_up, source / "warm")
    mirror.unmount()
    assert {path.name: size for path in cold if (size := cached_bytes(path))} == {}


@pytest.mark.parametrize("way", ["direct-ext4", "journalled-ext4", "compressed-btrfs"])
def test_reader_that_stops_early_leaves_no_read_ahead_cached(scratch, cleanup, mount, way):
    kind, options, _ = WAYS[way]
    source = cleanup.enter_context(loop_filesystem(kind, scratch / kind, options))
    write_compressible(source / "file", 16 * MIB)
    make_cold(source, [source / "file"])
    mirror = mount(source)
    with opened(mirror / "file") as fd:
        read_exactly(fd, 3 * MIB + 1)
    mirror.unmount()
    assert cached_bytes(source / "file") == 0


@pytest.mark.parametrize("tool", [("rsync", "-a"), ("cp", "-a")], ids=lambda tool: tool[0])
def test_copy_of_settled_files_caches_nothing(settled, scratch, mount, tool):
    mirror = mount(settled)
    run(*tool, f"{mirror.path}/.", scratch / "copy")
    assert cached_bytes(settled / "large", *settled.glob("small/*/*")) == 0
    assert (scratch / "copy/large").read_bytes() == (settled / "large").read_bytes()


def test_io_buffered_reads_through_the_cache_and_drops_nothing(source, mount):
    data = write_random(source / "file", 4 * MIB)
    mirror = mount(source, "io=buffered")

    def read_cold():
        evict(source / "file")
        assert read_file(mirror / "file") == data

    assert wholly_cached_after(read_cold, source / "file")
