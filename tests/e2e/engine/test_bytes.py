"""Any offset, length and file size gives the source's bytes, however the engine is set."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cache import cached_bytes, evict, opened
from support.filesystems import loop_filesystem
from support.processes import without
from support.readers import by_small_read, read_file
from support.trees import AWKWARD_SIZES, KIB, MIB, write_random


def write_awkward_files(directory):
    files = {str(size): write_random(directory / str(size), size, size) for size in AWKWARD_SIZES}
    evict(*(directory / name for name in files))
    return files


def assert_exact_reads(mirror, files):
    for name, data in files.items():
        assert read_file(mirror / name) == data
        assert read_file(mirror / name, by_small_read) == data
        with opened(mirror / name) as fd:
            assert os.pread(fd, 100, 1) == data[1:101]
            assert os.pread(fd, 2 * MIB, 3) == data[3:]
            assert os.pread(fd, 100, len(data)) == b""
            assert os.pread(fd, 100, len(data) + MIB + 1) == b""


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [
    "io=direct", "io=buffered", "tuning=off", "hugepages=off", "hugepages=thp", "memory=2M",
    "read_size=64K,depth=1,readers=1", "read_size=4M,depth=16", "reads=window",
])
def test_awkward_sizes_and_offsets_are_exact(source, mount, options):
    files = write_awkward_files(source)
    assert_exact_reads(mount(source, options), files)


@pytest.mark.parametrize("sector_size", [512, 4096])
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_awkward_reads_need_no_buffered_fallback(scratch, cleanup, mount, kind, sector_size):
    source = cleanup.enter_context(loop_filesystem(kind, scratch / kind, sector_size=sector_size))
    files = write_awkward_files(source)
    mirror = mount(source, "strict")
    assert_exact_reads(mirror, files)
    assert cached_bytes(*(source / name for name in files)) == 0
    assert mirror.messages() == []


def test_offsets_beyond_4_gib_are_exact(source, mount):
    with open(source / "huge", "wb") as file:
        file.seek((5 << 30) + 1)
        file.write(b"far away")
    with opened(mount(source) / "huge") as fd:
        assert os.pread(fd, 100, 5 << 30) == b"\0far away"
        assert os.pread(fd, 9, 1 << 30) == bytes(9)


def requests(rng, size):
    """The (offset, length) of one reader's reads: runs, seeks, reordering, repeats and scatter."""
    length = rng.choice((1, 511, 4096, 10 * KIB, 128 * KIB, MIB, MIB + 512, rng.randint(1, MIB)))
    start = rng.choice((0, rng.randrange(size + 1), max(0, size - 3 * length)))
    offsets = [start + step * length for step in range(rng.randint(1, min(40, 6 * MIB // length)))]
    pattern = rng.choice(("forward", "forward", "reordered", "backward", "repeated", "scattered"))
    if pattern == "reordered":
        offsets.sort(key=lambda offset: offset + rng.uniform(0, 3 * length))
    elif pattern == "backward":
        offsets.reverse()
    elif pattern == "repeated":
        offsets = sorted(offsets + rng.choices(offsets, k=3))
    elif pattern == "scattered":
        offsets = [rng.randrange(size + 1) for _ in offsets]
    return [(offset, length) for offset in offsets]


def read_randomly(mirror, files, shared, seed):
    rng = random.Random(seed)
    for _ in range(12):
        name = rng.choice(sorted(files))
        with opened(mirror / name) as own:
            fd = rng.choice((own, own, shared[name]))
            for offset, length in requests(rng, len(files[name])) + requests(rng, len(files[name])):
                right = os.pread(fd, length, offset) == files[name][offset:offset + length]
                assert right, f"seed {seed}: {length} bytes at {offset} of {name}"


@pytest.mark.sanitize
@pytest.mark.parametrize("options, io_uring", [
    ("io=direct", True), ("memory=2M", True), ("memory=2M", False),
    ("memory=2M,reads=window", True), ("read_size=128K,depth=8,readers=2", True),
])
def test_random_reads_from_many_threads_match_the_source(source, cleanup, mount, options, io_uring):
    sizes = {"tiny": 700, "medium": 3 * MIB + 17, "large": 12 * MIB, "warm": 2 * MIB + 1}
    files = {name: write_random(source / name, size, size) for name, size in sizes.items()}
    with open(source / "sparse", "wb") as file:
        for offset in (MIB + 5, 3 * MIB, 7 * MIB - 9):
            file.seek(offset)
            file.write(files["medium"][:200 * KIB])
    files["sparse"] = (source / "sparse").read_bytes()
    evict(*(source / name for name in files if name != "warm"))
    mirror = mount(source, options, prefix=() if io_uring else without("io_uring"))
    shared = {name: cleanup.enter_context(opened(mirror / name)) for name in files}
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda seed: read_randomly(mirror, files, shared, seed), range(12)))


def test_idle_streams_cannot_starve_another_of_the_smallest_budget(source, cleanup, mount):
    data = write_random(source / "file", 6 * MIB)
    evict(source / "file")
    mirror = mount(source, "memory=2M")
    streams = [cleanup.enter_context(opened(mirror / "file")) for _ in range(64)]
    for offset in range(0, 512 * KIB, 128 * KIB):
        for fd in streams:
            assert os.read(fd, 128 * KIB) == data[offset:offset + 128 * KIB]
    assert read_file(mirror / "file") == data
