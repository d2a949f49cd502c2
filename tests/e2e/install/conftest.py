"""The build under test, installed."""

import pytest

from support.commands import run
from support.filesystems import scratch_directory
from support.needs import require


@pytest.fixture(scope="session")
def build(quietfs, quietfs_s3):
    folder = quietfs.parent.parent
    require((folder / "CPackConfig.cmake").exists(), "QUIETFS_BIN is not the bin/ of a build")
    return folder


@pytest.fixture(scope="session")
def prefix(build):
    with scratch_directory() as directory:
        run("cmake", "--install", build, "--prefix", directory)
        yield directory


@pytest.fixture(params=["quietfs", "quietfs-s3"])
def program(request, prefix):
    return prefix / "bin" / request.param
