"""The drives are asked for what the reader needs, ahead of it, and for little else."""

import os
import random

import pytest

from support.cache import evict, opened
from support.commands import SLOWNESS, wait_until
from support.readers import by_read, overwrite, read_exactly
from support.trees import KIB, MIB, write_random


@pytest.mark.parametrize("size", [10 * KIB, 128 * KIB, MIB])
def test_sequential_reading_of_any_size_is_read_ahead(settled, mount, size):
    mirror = mount(settled, "read_size=1M,depth=4")
    before = mirror.bytes_read()
    with opened(mirror / "large") as fd:
        read_exactly(fd, 16 * MIB, size)
        least = 16 * MIB + 2 * MIB // SLOWNESS  # read-ahead follows the reader's pace
        wait_until(lambda: mirror.bytes_read() - before >= least, "it has read ahead", 10)
        assert mirror.bytes_read() - before <= 22 * MIB


def test_random_reads_fetch_only_what_was_asked(settled, mount):
    mirror = mount(settled)
    rng = random.Random(1)
    before = mirror.bytes_read()
    with opened(mirror / "large") as fd:
        for page in rng.sample(range(1, 6000), 200):
            assert len(os.pread(fd, 8 * KIB, page * 8 * KIB)) == 8 * KIB
    assert 200 * 8 * KIB <= mirror.bytes_read() - before <= 1.25 * 200 * 8 * KIB


def test_holes_are_not_read(source, mount):
    write_random(source / "sparse", MIB)
    overwrite(source / "sparse", 63 * MIB, bytes([1]) * MIB)
    evict(source / "sparse")
    mirror = mount(source)
    before = mirror.bytes_read()
    with opened(mirror / "sparse") as fd:
        assert sum(map(len, by_read(fd, MIB))) == 64 * MIB
    assert 2 * MIB <= mirror.bytes_read() - before <= 2.2 * MIB


def test_overwrites_during_a_sequential_read_cause_no_rereading(source, mount):
    size = 32 * MIB
    write_random(source / "table", size)
    evict(source / "table")
    mirror = mount(source)
    rng = random.Random(2)
    before = mirror.bytes_read()
    length = 0
    with opened(mirror / "table") as fd:
        for piece in by_read(fd):
            length += len(piece)
            overwrite(source / "table", rng.randrange(0, size, 8 * KIB), b"w" * 8 * KIB)
    assert length == size
    assert size / 2 < mirror.bytes_read() - before <= 1.05 * size
