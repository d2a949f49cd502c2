"""A dead daemon gives its readers errors, and leaves no process that cannot be killed."""

import errno
import os
import random
import signal
import subprocess
import threading
import time

import pytest

from support.cache import opened
from support.commands import PATIENCE, run, started, wait_until
from support.filesystems import mount_at
from support.needs import require_programs
from support.processes import children
from support.readers import by_read, by_small_read, by_splice, read_file, stalled_tar
from support.trees import MIB, write_random

EITHER_SIGNAL = pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM],
                                        ids=["SIGKILL", "SIGTERM"])


class EndlessReader(threading.Thread):
    """Reads and checks a file over and over, and keeps what stopped it."""

    def __init__(self, path, expected, reader):
        super().__init__(daemon=True)
        self.path, self.expected, self.reader = path, expected, reader
        self.reading = threading.Event()
        self.failure = None
        self.start()

    def run(self):
        try:
            while True:
                self.read_once()
        except Exception as failure:
            self.failure = failure
            self.reading.set()

    def read_once(self):
        offset = 0
        with opened(self.path) as fd:
            for piece in self.reader(fd):
                if not self.expected.startswith(piece, offset):
                    raise ValueError(f"wrong bytes at {offset}")
                offset += len(piece)
                self.reading.set()
        if offset != len(self.expected):
            raise ValueError(f"a false end of file at {offset}")


@EITHER_SIGNAL
@pytest.mark.parametrize("reads", ["direct", "window"])
def test_fifty_deaths_under_readers_give_every_one_an_error(source, mount, reads, stop):
    data = write_random(source / "file", 24 * MIB)
    rng = random.Random(7)
    for _ in range(50):
        mirror = mount(source, f"reads={reads}")
        readers = [EndlessReader(mirror / "file", data, reader)
                   for reader in (by_read, by_splice, by_small_read, by_splice)]
        for reader in readers:
            assert reader.reading.wait(PATIENCE)
        time.sleep(rng.uniform(0, 0.04))
        assert [reader.failure for reader in readers] == [None] * 4
        assert mirror.stop(stop) == (1 if stop == signal.SIGTERM else -stop)
        for reader in readers:
            reader.join(PATIENCE)
            assert isinstance(reader.failure, OSError), reader.failure
            assert reader.failure.errno in (errno.ENOTCONN, errno.ECONNABORTED, errno.EIO)
        mirror.unmount()


@EITHER_SIGNAL
@pytest.mark.parametrize("name", ["large", "small"])
@pytest.mark.parametrize("reads", ["auto", "direct", "window"])
def test_tar_exits_2_when_the_daemon_dies(settled, mount, reads, name, stop):
    mirror = mount(settled, f"reads={reads}")
    with stalled_tar(mirror.path, name) as tar:
        mirror.stop(stop)
        status, _ = tar.finish()
    assert status == 2


def test_closing_a_large_file_fails_once_the_daemon_is_dead(source, mount):
    """A large read that the death cuts short looks to tar like a file that shrank."""
    write_random(source / "file", 2 * MIB)
    mirror = mount(source, "reads=direct")
    fd = os.open(mirror / "file", os.O_RDONLY)
    mirror.stop(signal.SIGKILL)
    with pytest.raises(OSError):
        os.close(fd)


def test_rsync_deletes_nothing_when_the_daemon_is_stopped(source, scratch, mount):
    require_programs("rsync")
    copy = scratch / "copy"
    for number in range(40):
        (source / f"directory-{number}").mkdir()
        (source / f"directory-{number}/file").write_text("content")
    run("rsync", "-a", f"{source}/", copy)
    before = set(copy.rglob("*"))
    write_random(source / "a-large-file", 4 * MIB)
    mirror = mount(source)
    rsync = ("rsync", "-a", "--delete", "--bwlimit=4M", f"{mirror.path}/", copy)
    with started(*rsync, stderr=subprocess.DEVNULL) as copying:
        wait_until(lambda: any("a-large-file" in name for name in mirror.open_files()), "it reads")
        copying.send_signal(signal.SIGSTOP)  # or it might finish while the daemon winds down
        assert mirror.stop(signal.SIGTERM) == 1
        copying.send_signal(signal.SIGCONT)
        assert copying.wait(PATIENCE) not in (0, 24)
    assert run(*rsync, status=None).returncode != 0
    assert before <= set(copy.rglob("*"))


def test_sigterm_between_two_opens_of_a_backup_leaves_a_dead_mount(source, mount):
    (source / "file").touch()
    mirror = mount(source)
    watch = 'while test -e "$0"; do echo; sleep 0.05; done'
    with started("sh", "-c", watch, mirror / "file", stdout=subprocess.PIPE) as walker:
        walker.stdout.readline()
        assert mirror.stop(signal.SIGTERM) == 1
    assert mount_at(mirror.path)


def test_reads_stay_right_when_the_helper_dies(settled, mount):
    mirror = mount(settled, "reads=window")
    [helper] = children(mirror.process.pid)
    os.kill(helper, signal.SIGKILL)
    assert read_file(mirror / "large", by_small_read) == (settled / "large").read_bytes()
