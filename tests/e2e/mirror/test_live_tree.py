"""Files grow, shrink, are overwritten, renamed and deleted while they are read."""

import errno
import os
import random
import threading
import time
from contextlib import contextmanager

import pytest

from support.cache import opened
from support.mirrors import outwait_attributes
from support.readers import (append, by_read, by_small_read, by_splice, overwrite, read_exactly,
                             read_file, stalled_tar, tar_of)
from support.trees import KIB, MIB, write_random

BOTH_WAYS = pytest.mark.parametrize("reads", ["direct", "window"])


@contextmanager
def repeating(action):
    """Calls `action` over and over in another thread."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()


@BOTH_WAYS
def test_attributes_of_a_live_file_are_never_cached(source, mount, reads):
    (source / "file").touch()
    mirror = mount(source, f"reads={reads}")
    for size in range(1, 200):
        append(source / "file", b"x")
        assert (mirror / "file").stat().st_size == size
        assert read_file(mirror / "file") == b"x" * size


def test_attributes_of_a_settled_file_are_soon_fresh(settled_spare, mount):
    mirror = mount(settled_spare)
    size = (mirror / "file").stat().st_size
    assert (mirror / "small/000").exists() and not (mirror / "new").exists()
    append(settled_spare / "file", b"x")
    (settled_spare / "small/000").rename(settled_spare / "new")
    outwait_attributes()
    assert (mirror / "file").stat().st_size == size + 1
    assert (mirror / "new").exists() and not (mirror / "small/000").exists()


def test_attr_timeout_allows_older_attributes(settled_spare, mount):
    mirror = mount(settled_spare, "attr_timeout=60")
    size = (mirror / "file").stat().st_size
    append(settled_spare / "file", b"x")
    outwait_attributes()
    assert (mirror / "file").stat().st_size == size


@pytest.mark.parametrize("reads", ["auto", "window"])
def test_file_that_has_just_grown_is_archived_whole(source, mount, reads):
    write_random(source / "file", 300 * KIB)
    mirror = mount(source, f"reads={reads}")
    for _ in range(10):
        append(source / "file", b"g" * 70_001)
        assert tar_of(mirror.path) == tar_of(source)


@pytest.mark.parametrize("reads", ["auto", "direct", "window"])
def test_slow_tar_of_an_idle_tree_reports_no_change(settled, mount, reads):
    with stalled_tar(mount(settled, f"reads={reads}").path, "large", "small") as tar:
        time.sleep(1.1)  # outlasts read-ahead and every cached attribute
        tar.advance(49 * MIB)
        outwait_attributes()
        assert tar.finish() == (0, "")
    assert (settled / "large").read_bytes() == tar.archive[512:][:48 * MIB + 123]


CHANGES = {
    "overwritten": lambda path: overwrite(path, 10, b"changed"),
    "grown": lambda path: append(path, b"more"),
    "chmod": lambda path: path.chmod(0o600),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("reads", ["auto", "direct", "window"])
def test_tar_reports_a_file_that_changed_as_it_read(settled_spare, mount, reads, change):
    with stalled_tar(mount(settled_spare, f"reads={reads}").path, "file") as tar:
        CHANGES[change](settled_spare / "file")
        outwait_attributes()
        status, messages = tar.finish()
    assert status == 1
    assert "file changed as we read it" in messages


@pytest.mark.parametrize("reads, statuses", [("direct", {1}), ("window", {1, 2})])
def test_tar_reports_a_file_that_shrank(source, mount, reads, statuses):
    write_random(source / "file", 24 * MIB)
    with stalled_tar(mount(source, f"reads={reads}").path, "file") as tar:
        os.truncate(source / "file", 20 * MIB + 1)
        status, messages = tar.finish()
    assert status in statuses
    assert "file" in messages


def test_read_of_a_file_that_shrank_ends_where_the_file_does(source, mount):
    data = write_random(source / "file", 32 * MIB)
    with opened(mount(source) / "file") as fd:
        head = read_exactly(fd, 256 * KIB)
        os.truncate(source / "file", 30 * MIB + 5)
        assert head + b"".join(by_read(fd)) == data[:30 * MIB + 5]
        assert os.fstat(fd).st_size == 30 * MIB + 5


@pytest.mark.sanitize
@pytest.mark.parametrize("reads, reader, may_fail", [
    ("direct", by_read, False), ("direct", by_splice, True),
    ("window", by_small_read, True), ("window", by_splice, True),
], ids=["read", "splice", "window", "splice-in-window"])
def test_file_being_cut_and_rewritten_yields_no_invented_byte(source, cleanup, mount, reads, reader,
                                                              may_fail):
    rng = random.Random(5)
    writer = cleanup.enter_context(opened(source / "file", os.O_WRONLY | os.O_CREAT | os.O_APPEND))

    def cut_and_rewrite():
        os.ftruncate(writer, 0)
        for _ in range(rng.randint(1, 6)):
            os.write(writer, b"\xaa" * rng.randint(1, 150 * KIB))
            time.sleep(rng.choice((0, 0.0002, 0.001)))

    mirror = mount(source, f"reads={reads}")
    passes_with_data = 0
    with repeating(cut_and_rewrite):
        while passes_with_data < 400:
            pieces = []
            try:
                with opened(mirror / "file") as fd:
                    for piece in reader(fd):
                        pieces.append(piece)
                        os.fstat(fd)  # lets the kernel learn another size in mid-read
            except OSError as error:
                assert may_fail and error.errno in (errno.EIO, errno.ESTALE)
            invented = sum(len(piece) - piece.count(b"\xaa") for piece in pieces)
            assert invented == 0
            passes_with_data += bool(pieces)


def test_growing_file_has_no_false_end_in_any_way_of_reading(source, mount):
    (source / "log").touch()
    mirror = mount(source)
    for size in range(5000, 100_000, 5000):
        append(source / "log", b"l" * 5000)
        for reader in (by_splice, by_read):
            assert read_file(mirror / "log", reader) == b"l" * size


@pytest.mark.parametrize("reads, reader", [("direct", by_splice), ("window", by_small_read)],
                         ids=["splice", "window"])
def test_fills_of_a_file_that_grew_end_where_fstat_says(source, mount, reads, reader):
    data = write_random(source / "file", 5000)
    with opened(mount(source, f"reads={reads}") / "file") as fd:
        assert b"".join(reader(fd)) == data
        append(source / "file", b"more")
        status = os.fstat(fd)
        assert status.st_ctime_ns == (source / "file").stat().st_ctime_ns
        try:
            assert data + b"".join(reader(fd)) == (data + b"more")[:status.st_size]
        except OSError as error:
            assert error.errno == errno.ESTALE


FATES = {
    "deleted": lambda path: path.unlink(),
    "renamed": lambda path: path.rename(path.with_name("elsewhere")),
    "replaced": lambda path: (path.unlink(), path.write_text("another file")),
    "parent renamed": lambda path: path.parent.rename(path.parent.with_name("moved")),
}


@BOTH_WAYS
@pytest.mark.parametrize("fate", FATES)
def test_open_file_outlives_its_name(source, mount, reads, fate):
    (source / "directory").mkdir()
    data = write_random(source / "directory/file", 3 * MIB)
    os.setxattr(source / "directory/file", "user.key", b"value")
    mirror = mount(source, f"reads={reads}")
    with opened(mirror / "directory/file") as fd:
        head = read_exactly(fd, 100)
        inode = os.fstat(fd).st_ino
        FATES[fate](source / "directory/file")
        if fate == "replaced":
            assert read_file(mirror / "directory/file") == b"another file"
        else:
            assert not (mirror / "directory/file").exists()
        assert (os.fstat(fd).st_ino, os.fstat(fd).st_size) == (inode, len(data))
        assert os.getxattr(fd, "user.key") == b"value"
        assert head + b"".join(by_read(fd)) == data


def test_open_directory_outlives_its_name(source, mount):
    (source / "directory/inner").mkdir(parents=True)
    (source / "directory/inner/file").write_text("content")
    with opened(mount(source) / "directory") as fd:
        (source / "directory").rename(source / "moved")
        assert os.listdir(fd) == ["inner"]
        assert read_file(f"/proc/self/fd/{fd}/inner/file") == b"content"


def test_hard_link_is_readable_after_its_other_name_goes(source, mount):
    (source / "first").write_text("content")
    os.link(source / "first", source / "second")
    mirror = mount(source)
    assert (mirror / "second").stat().st_ino == (mirror / "first").stat().st_ino
    (source / "first").unlink()
    assert read_file(mirror / "second") == b"content"


def test_directories_that_trade_places_are_followed(source, mount):
    (source / "a/b").mkdir(parents=True)
    mirror = mount(source)
    assert os.listdir(mirror / "a/b") == []
    (source / "a/b").rename(source / "b")
    (source / "a").rename(source / "b/a")
    (source / "b/a/file").write_text("content")
    assert tar_of(mirror.path) == tar_of(source)


@pytest.mark.sanitize
def test_file_that_is_replaced_over_and_over_is_always_whole(source, mount):
    versions = [bytes([number]) * (1000 + number) for number in range(1, 20)]
    rng = random.Random(6)

    def replace():
        (source / "next").write_bytes(rng.choice(versions))
        (source / "next").rename(source / "file")
        time.sleep(0.002)

    replace()
    mirror = mount(source)
    whole = 0
    with repeating(replace):
        while whole < 1500:
            try:
                assert read_file(mirror / "file") in versions
                whole += 1
            except OSError as error:  # replaced within an open, and again within the kernel's retry
                assert error.errno == errno.ESTALE


@pytest.mark.sanitize
def test_changing_directory_yields_each_surviving_entry_once(filesystem, mount):
    survivors = [f"stays-{number}" for number in range(1500)]
    for number, name in enumerate(survivors):
        (filesystem / name).touch()
        (filesystem / f"goes-{number}").touch()
    seen = []
    for number, entry in enumerate(os.scandir(mount(filesystem).path)):
        seen.append(entry.name)
        if number < 1500:
            (filesystem / f"goes-{number * 7 % 1500}").unlink()
            (filesystem / f"comes-{number}").touch()
    assert sorted(name for name in seen if name.startswith("stays")) == sorted(survivors)
