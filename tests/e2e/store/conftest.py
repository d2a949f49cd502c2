import pytest

from support.s3_driver import PART_SIZE, Driver
from support.trees import random_bytes


@pytest.fixture
def server(scripted):
    return scripted.server


@pytest.fixture
def tool(quietfs_s3, scripted):
    return Driver(quietfs_s3, scripted)


@pytest.fixture(scope="session")
def two_parts():
    return random_bytes(PART_SIZE + 4097)
