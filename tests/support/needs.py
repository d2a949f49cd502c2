"""What a test needs of the machine. A lack skips the test, but fails it when CI=true."""

import os
import re
import shutil

import pytest

KERNEL = tuple(int(part) for part in re.findall(r"\d+", os.uname().release)[:2])


def require(condition, reason):
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must run every test, but {reason}", pytrace=False)
    pytest.skip(reason)


def require_root():
    require(os.geteuid() == 0, "this test needs root")


def require_programs(*names):
    for name in names:
        require(shutil.which(name), f"{name} is not installed")


def require_fuse():
    require(os.access("/dev/fuse", os.R_OK | os.W_OK), "/dev/fuse cannot be opened")
    require_programs("fusermount3")
