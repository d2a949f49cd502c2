"""The window, and the other fills of the mirror's own pages."""

import errno
import mmap
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from support.cache import cached_bytes, cached_bytes_of_descriptor, opened
from support.commands import SLOWNESS, run, wait_until
from support.mirrors import outwait_attributes
from support.processes import USER, as_user
from support.readers import (READERS, append, by_mmap, by_read, by_sendfile, by_small_read,
                             by_splice, overwrite, read_exactly, read_file, stalled_tar, tar_of)
from support.trees import KIB, MIB, write_random

TAR_READ = 10 * KIB


def round_trips(mirror, action):
    before = mirror.replies()
    action()
    return mirror.replies() - before


def tar_one(mirror, name):
    with stalled_tar(mirror.path, name) as tar:
        assert tar.finish() == (0, "")


@pytest.mark.parametrize("reads, window", [("auto", True), ("window", True), ("direct", False)])
def test_tar_of_a_settled_file_gets_a_window(settled, mount, reads, window):
    mirror = mount(settled, f"reads={reads}")
    trips_per_read = round_trips(mirror, lambda: tar_one(mirror, "large")) / (48 * MIB / TAR_READ)
    assert trips_per_read < 0.25 if window else trips_per_read >= 1
    assert cached_bytes(settled / "large") == 0


def test_tar_of_a_live_file_gets_no_window(source, mount):
    mirror = mount(source)
    write_random(source / "file", 2 * MIB)
    assert round_trips(mirror, lambda: tar_one(mirror, "file")) >= 2 * MIB / TAR_READ


def test_unknown_program_gets_no_window(settled, mount):
    mirror = mount(settled)
    with opened(mirror / "large") as fd:
        assert round_trips(mirror, lambda: read_exactly(fd, 200 * TAR_READ, TAR_READ)) >= 200


@pytest.mark.sanitize
@pytest.mark.parametrize("reads", ["auto", "window"])
def test_window_never_makes_a_later_reader_stale(settled_spare, mount, reads):
    path = settled_spare / "file"
    mirror = mount(settled_spare, f"reads={reads}")
    with stalled_tar(mirror.path, "file") as tar:
        for change in (lambda: overwrite(path, 100 * KIB, b"new" * 100 * KIB),
                       lambda: append(path, b"longer"), lambda: os.truncate(path, MIB + 1)):
            change()
            outwait_attributes()
            assert (mirror / "file").stat().st_size == path.stat().st_size
            for reader in READERS:
                assert read_file(mirror / "file", reader) == path.read_bytes(), reader.__name__
        assert tar.finish()[0] != 0


def test_window_never_makes_an_earlier_reader_stale(settled_spare, mount):
    path = settled_spare / "file"
    mirror = mount(settled_spare)
    with opened(mirror / "file") as earlier, stalled_tar(mirror.path, "file"):
        overwrite(path, 150 * KIB, b"new")
        append(path, b"longer")
        outwait_attributes()
        assert os.fstat(earlier).st_size == path.stat().st_size
        assert b"".join(by_read(earlier)) == path.read_bytes()


def test_window_of_one_tar_never_feeds_old_bytes_to_the_next(settled_spare, mount):
    mirror = mount(settled_spare)
    with stalled_tar(mirror.path, "file"):
        overwrite(settled_spare / "file", 150 * KIB, b"new" * 100 * KIB)
        outwait_attributes()
        assert tar_of(mirror.path) == tar_of(settled_spare)


@pytest.mark.sanitize
@pytest.mark.parametrize("options", ["reads=auto", "reads=window,allow_other"])
def test_many_readers_of_the_same_files_never_disturb_each_other(settled, mount, options):
    def archive(top):
        return zlib.crc32(tar_of(top / "small"))

    def splice_all(top):
        return [zlib.crc32(read_file(top / "small/a" / name, by_splice)) for name in names]

    def reopen(top):
        return run("sha256sum", *["small/b/000"] * 300, cwd=top).stdout

    names = sorted(os.listdir(settled / "small/a"))
    mirror = mount(settled, options)
    readers = [archive, splice_all, reopen] * 4
    with ThreadPoolExecutor(len(readers)) as threads:
        results = list(threads.map(lambda reader: reader(mirror.path), readers))
    assert results == [reader(settled) for reader in readers[:3]] * 4


def test_ordinary_user_gets_a_window_whose_pages_are_dropped(settled, mount):
    mirror = mount(settled, user=USER)
    tar_of(mirror.path, "--exclude=small", prefix=as_user(USER))
    assert mirror.replies() < 0.25 * 48 * MIB / TAR_READ
    assert not any("cannot drop" in line for line in mirror.messages())


def test_tar_finishes_in_a_mirror_that_was_lazily_unmounted(settled, mount):
    mirror = mount(settled)
    with stalled_tar(mirror.path, "large", "small") as tar:
        run("fusermount3", "-uz", mirror.path)
        assert tar.finish() == (0, "")
    assert tar.archive == run("tar", "-cf", "-", "large", "small", cwd=settled, text=False).stdout


def wait_for_no_cached_pages(fd):
    """The kernel tells the daemon of a close only after that has returned."""
    wait_until(lambda: cached_bytes_of_descriptor(fd) == 0, "the pages have been dropped", 10)


@pytest.mark.parametrize("reads, reader", [
    ("window", by_small_read), ("direct", by_splice), ("direct", by_sendfile),
], ids=["window", "splice", "sendfile"])
def test_pages_are_dropped_behind_the_reader_and_at_close(settled, cleanup, mount, reads, reader):
    mirror = mount(settled, f"reads={reads}")
    with opened(mirror / "large") as fd:
        observer = cleanup.enter_context(opened(f"/proc/self/fd/{fd}"))  # of the very same pages
        assert 0 < max(cached_bytes_of_descriptor(observer) for _ in reader(fd)) <= 16 * MIB
    wait_for_no_cached_pages(observer)


def test_pages_are_dropped_behind_a_reader_that_goes_backwards(settled, mount):
    with opened(mount(settled, "reads=window") / "large") as fd:
        for offset in range(48 * MIB, 0, -64 * KIB):
            assert os.pread(fd, 64 * KIB, offset)
            assert cached_bytes_of_descriptor(fd) <= 16 * MIB


def test_reader_that_advises_sequential_access_gets_each_byte_read_once(settled, mount):
    mirror = mount(settled, "reads=window")
    before = mirror.bytes_read()
    with opened(mirror / "large") as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_SEQUENTIAL)
        looks = islice(by_small_read(fd), 0, None, SLOWNESS ** 2)
        assert max(cached_bytes_of_descriptor(fd) for _ in looks) <= 16 * MIB
    assert mirror.bytes_read() - before <= 1.02 * 48 * MIB


def test_mapped_pages_are_dropped_at_close(settled, mount):
    mirror = mount(settled)
    with opened(mirror / "large") as observer:
        with opened(mirror / "large") as fd:
            assert max(cached_bytes_of_descriptor(observer) for _ in by_mmap(fd)) > 0
        wait_for_no_cached_pages(observer)


def test_windows_of_many_streams_stay_within_the_memory_budget(source, cleanup, mount):
    for number in range(16):
        with open(source / str(number), "wb") as file:
            file.truncate(16 * MIB)
    mirror = mount(source, "reads=window,memory=64M")
    streams = [cleanup.enter_context(opened(mirror / str(number))) for number in range(16)]
    for _ in range(12):
        for fd in streams:
            read_exactly(fd, MIB, 32 * KIB)
        assert 0 < sum(map(cached_bytes_of_descriptor, streams)) <= 64 * MIB


def test_shared_mapping_gives_the_right_bytes_or_is_refused(settled, mount):
    with opened(mount(settled) / "small/a/000") as fd:
        try:
            with mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
                assert mapping[:] == (settled / "small/a/000").read_bytes()
        except OSError as error:
            assert error.errno == errno.ENODEV
