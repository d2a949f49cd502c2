"""A capture leaves no mark on a file system that records every access."""

import os
from pathlib import Path

import pytest

from support.cache import cached_pages, evict, opened
from support.commands import run
from support.filesystems import KINDS, loop_filesystem, mount_at
from support.trees import MIB, make_random_tree, regular_files, walk, write_random

# Some machines page out idle cache, and file systems tidy up on a timer. A capture that left a
# mark would leave it every time.
TRIES = 4


def stamps(paths):
    return run("stat", "-c", "%x %y %z %w", *paths).stdout


def sectors_written(root):
    run("sync", "-f", root)
    device = Path(run("findmnt", "-no", "SOURCE", root).stdout.strip())
    return int(Path(f"/sys/block/{device.name}/stat").read_text().split()[6])


def warm_some(files):
    evict(*files)
    for path in files[::2]:
        with opened(path, os.O_RDONLY | os.O_NOATIME) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
            for offset in range(0, os.fstat(fd).st_size, MIB // 3):
                os.pread(fd, 20_000, offset)


@pytest.mark.parametrize("kind", KINDS)
def test_capture_leaves_times_cache_and_device_as_they_were(capture, scratch, cleanup, kind):
    options = "strictatime,noinit_itable" if kind == "ext4" else "strictatime"
    root = cleanup.enter_context(loop_filesystem(kind, scratch / kind, options))
    assert not {"relatime", "noatime"} & set(mount_at(root).options)
    make_random_tree(root / "tree", seed=2, entries=60)
    for name in ("0-large", "1-large"):
        write_random(root / name, 6 * MIB + 1)
    paths, files = [root, *walk(root)], regular_files(root)
    times = stamps(paths)

    def marks():
        return sectors_written(root), [cached_pages(path) for path in files]

    for _ in range(TRIES):
        warm_some(files)
        before = marks()
        taken = capture(root)
        after = marks()
        if after == before:
            break
    assert after == before
    assert before[1][0] and not before[1][1]
    assert stamps(paths) == times
    assert len(taken.hashes()) == len(files) and "same file system" not in taken.stderr

    files[1].read_bytes()
    disturbed = marks()
    assert stamps(paths) != times and disturbed[0] > after[0] and disturbed[1] != after[1]


def test_store_beside_the_source_gets_a_warning(capture, source):
    (source / "file").write_text("text")
    assert "is on the same file system as" in capture(source).stderr
