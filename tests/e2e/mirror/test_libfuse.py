"""What newer kernels and libfuse add. tools/newest-libfuse runs these against the newest."""

import ctypes
import errno
import mmap
import random
import re
import signal
import subprocess

import pytest

from support.cache import opened
from support.commands import PATIENCE, run, started, wait_until
from support.needs import KERNEL
from support.processes import status_field
from support.trees import MIB


@pytest.fixture(scope="module")
def libfuse(quietfs):
    """The version that quietfs runs with, such as (3, 14)."""
    path = re.search(r"libfuse3\S* => (\S+)", run("ldd", quietfs).stdout)[1]
    version = ctypes.CDLL(path).fuse_version()
    return divmod(version, 100) if version >= 300 else divmod(version, 10)


def test_birth_time_is_the_sources_or_unknown(mount, source):
    (source / "file").write_text("text")
    shown, true = (run("stat", "-c", "%w; %i %s %y", top / "file").stdout.split(";")
                   for top in (mount(source), source))
    assert shown == (true if KERNEL >= (6, 6) else ["-", true[1]])


@pytest.mark.parametrize("options", [(), ("shared_mmap",)])
def test_shared_mapping_works_only_if_it_is_asked_for(mount, source, libfuse, options):
    data = random.Random(0).randbytes(3 * MIB + 1)
    (source / "file").write_bytes(data)
    mirror = mount(source, *options)
    is_possible = libfuse >= (3, 17) and KERNEL >= (6, 6)
    assert ("shared_mmap needs" in "".join(mirror.messages())) == bool(options and not is_possible)
    with opened(mirror / "file") as fd:
        if options and is_possible:
            with mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as pages:
                assert pages.read() == data
        else:
            with pytest.raises(OSError) as refusal:
                mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ)
            assert refusal.value.errno == errno.ENODEV


def test_look_up_that_waits_for_the_source_holds_up_no_other(mount, source, scratch, libfuse):
    """The slow name is a mirror whose daemon is stopped."""
    (scratch / "other").mkdir()
    (source / "quick").touch()
    slow = mount(scratch / "other", "attr_timeout=0", mountpoint=source / "slow")
    mirror = mount(source)
    slow.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: status_field(slow.process.pid, "State") == "T", "it has stopped")
        with started("stat", mirror / "slow", stdout=subprocess.DEVNULL) as waiter:
            wait_until(lambda: waits_for_fuse(mirror.process.pid), "the look-up is stuck")
            with started("stat", mirror / "quick", stdout=subprocess.DEVNULL) as other:
                try:
                    if libfuse >= (3, 17):
                        assert other.wait(PATIENCE) == 0 and waiter.poll() is None
                finally:
                    slow.process.send_signal(signal.SIGCONT)
                assert other.wait(PATIENCE) == waiter.wait(PATIENCE) == 0
    finally:
        slow.process.send_signal(signal.SIGCONT)


def waits_for_fuse(pid):
    return "request_wait_answer" in run("sh", "-c", f"cat /proc/{pid}/task/*/wchan").stdout
