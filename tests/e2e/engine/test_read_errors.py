"""A read error reaches the reader as an error: never as zeros or an early end of file."""

import errno
import os
from contextlib import contextmanager, suppress

import pytest

from support.cache import opened
from support.commands import run
from support.damage import BAD_OFFSET, damaged_filesystem
from support.processes import without
from support.readers import READERS, read_exactly
from support.trees import KIB


@pytest.fixture(params=["btrfs", "ext4"])
def original(request, source, cleanup):
    return cleanup.enter_context(damaged_filesystem(request.param, source))


@contextmanager
def opened_damaged(mirror):
    """For a reader that will meet the damage, after which the close may fail too."""
    fd = os.open(mirror / "damaged", os.O_RDONLY)
    try:
        yield fd
    finally:
        with suppress(OSError):
            os.close(fd)


@pytest.mark.sanitize
@pytest.mark.parametrize("way", ["io=direct", "io=buffered", "reads=window", "threads"])
def test_every_reader_gets_right_bytes_and_then_an_error(original, source, mount, way):
    mirror = mount(source, prefix=without("io_uring")) if way == "threads" else mount(source, way)
    for reader in READERS:
        pieces = []
        with opened_damaged(mirror) as fd, pytest.raises(OSError) as failure:
            for piece in reader(fd):
                pieces.append(piece)
        assert failure.value.errno in (errno.EIO, errno.EFAULT), reader.__name__
        assert original[:BAD_OFFSET].startswith(b"".join(pieces)), reader.__name__


def test_failed_read_ahead_does_not_fail_the_reads_before_it(original, source, mount):
    with opened(mount(source) / "damaged") as fd:
        assert read_exactly(fd, BAD_OFFSET, 32 * KIB) == original[:BAD_OFFSET]


def test_blocks_after_a_bad_one_can_be_read(source, cleanup, mount):
    original = cleanup.enter_context(damaged_filesystem("btrfs", source))
    with opened_damaged(mount(source)) as fd:
        read_exactly(fd, BAD_OFFSET, 4 * KIB)
        with pytest.raises(OSError):
            os.read(fd, 4 * KIB)
        after = os.lseek(fd, 4 * KIB, os.SEEK_CUR)
        assert read_exactly(fd, len(original) - after) == original[after:]


@pytest.mark.parametrize("reads, blocks", [("direct", 20), ("direct", 8192), ("window", 20)])
def test_tar_fails_and_the_daemon_names_the_file(original, source, scratch, mount, reads, blocks):
    """tar takes a read that an error cuts short for a file that shrank, which is only exit 1."""
    mirror = mount(source, f"reads={reads}")
    tar = run("tar", "-C", mirror.path, "-b", blocks, "-cf", scratch / "tar", ".", status=2)
    assert "Input/output error" in tar.stderr
    assert any("damaged" in line for line in mirror.messages())
