"""Fixtures for every end-to-end test. QUIETFS_BIN names the folder of the programs under test."""

import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.filesystems import isolate_mounts, scratch_directory  # noqa: E402
from support.needs import require  # noqa: E402

pytest_plugins = ["support.s3"]


def pytest_sessionstart():
    # No mount outlives the tests, and a namespace that one worker makes pins no other's mounts.
    isolate_mounts()
    os.environ["QUIETFS_CONFIG"] = os.devnull  # not this machine's /etc/quietfs.conf
    # nohup and a script's & ignore these, which every child would inherit. A handler is not.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def built_program(name):
    folder = os.environ.get("QUIETFS_BIN", Path(__file__).parent.parent / "build" / "bin")
    return Path(folder).resolve() / name


@pytest.fixture(scope="session")
def quietfs():
    program = built_program("quietfs")
    assert program.exists(), f"{program} is missing: build it, or set QUIETFS_BIN"
    return program


@pytest.fixture(scope="session")
def quietfs_s3():
    program = built_program("quietfs-s3")
    require(program.exists(), f"{program} was not built")
    return program


@pytest.fixture
def scratch():
    """Like tmp_path, but on a disk, open to other users, and removed at once."""
    with scratch_directory() as directory:
        yield directory
