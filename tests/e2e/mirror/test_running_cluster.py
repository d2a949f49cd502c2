"""A mirror of a running PostgreSQL comes with a warning, and no other mirror does."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cache import cached_bytes, evict
from support.commands import PATIENCE, run, started, wait_until
from support.filesystems import scratch_directory
from support.needs import require
from support.processes import OTHER_USER, USER, as_user, give_to


def server_program(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    require(found, "PostgreSQL is not installed")
    return found[-1]


@contextmanager
def serving(data):
    command = (*as_user(USER), server_program("postgres"), "-D", data, "-h", "", "-k", data)
    with started(*command, cwd="/", stderr=subprocess.DEVNULL) as server:
        state = data / "postmaster.pid"
        wait_until(lambda: state.exists() and "ready" in state.read_text(), "PostgreSQL is up")
        try:
            yield
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait(PATIENCE)


@pytest.fixture(scope="module")
def data():
    """The data directory of a running cluster, five levels down, that its group may read."""
    with scratch_directory() as top:
        data = top / "var/lib/postgresql/15/main"
        data.mkdir(parents=True)
        give_to(USER, data)
        run(*as_user(USER), server_program("initdb"), "--no-sync", "-g", data, cwd="/")
        with serving(data):
            yield data


def warnings(lines):
    return [line for line in lines if "PostgreSQL is running" in line]


@pytest.mark.parametrize("levels_up", [0, 2, 5])
def test_mounting_a_running_cluster_warns_once(mount, data, levels_up):
    [warning] = warnings(mount([data, *data.parents][levels_up]).messages())
    assert f" {data}:" in warning
    assert "quietfs-s3 push --postgres" in warning and "quietfs-s3 postgres" in warning


def test_run_warns_too(public_quietfs, data):
    assert warnings(run(public_quietfs, "run", data, "--", "true").stderr.splitlines())


def test_no_warning_for_the_cluster_whose_backup_is_held_open(public_quietfs, data, source):
    for held, count in ((data, 0), (source, 1)):
        result = run(public_quietfs, "run", data.parent, "--", "true",
                     env={**os.environ, "QUIETFS_POSTGRES_BACKUP": str(held)})
        assert len(warnings(result.stderr.splitlines())) == count


def test_a_user_who_cannot_see_the_server_is_warned_and_caches_nothing(mount, data, scratch):
    (scratch / "mirror").mkdir()
    give_to(OTHER_USER, scratch / "mirror")
    in_its_group = (*as_user(OTHER_USER)[:-1], f"--groups={data.stat().st_gid}")
    state = data / "postmaster.pid"
    evict(state)
    os.utime(state, (1, 2))
    mirror = mount(data.parents[1], prefix=in_its_group, mountpoint=scratch / "mirror")
    assert warnings(mirror.messages())
    assert (cached_bytes(state), state.stat().st_atime) == (0, 1)


def test_a_copy_of_a_running_cluster_is_not_running(mount, data, source):
    for name in ("PG_VERSION", "postmaster.pid"):
        shutil.copy(data / name, source)
    assert mount(source).messages() == []


def test_a_part_of_a_cluster_is_no_cluster(mount, data):
    assert mount(data / "pg_wal").messages() == []
