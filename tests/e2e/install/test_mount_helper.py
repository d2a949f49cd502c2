"""mount(8) and fstab, with the installed helper."""

from pathlib import Path

import pytest

from support.commands import run, wait_until
from support.filesystems import mount_at, mounted
from support.installing import example
from support.needs import require_fuse, require_root
from support.processes import processes_naming


@pytest.fixture
def mountpoint(prefix, source, scratch):
    """Meanwhile the helper is in /sbin, in the tests' own mount namespace."""
    require_root()
    require_fuse()
    (source / "file").write_text("data")
    links, mountpoint = scratch / "sbin", scratch / "mount point"
    links.mkdir()
    mountpoint.mkdir()
    for helper in (prefix / "sbin").iterdir():
        (links / helper.name).symlink_to(helper)
    sbin = Path("/sbin").resolve()
    with mounted(sbin, "-t", "overlay", "-o", f"ro,lowerdir={links}:{sbin}", "overlay"):
        yield mountpoint


def check_and_unmount(mountpoint):
    entry = mount_at(mountpoint)
    assert entry.kind == "fuse.quietfs"
    assert {"ro", "nosuid", "nodev", "noatime"} <= set(entry.options)
    assert (mountpoint / "file").read_text() == "data"
    assert processes_naming(mountpoint)
    run("umount", mountpoint)
    assert not mount_at(mountpoint)
    wait_until(lambda: not processes_naming(mountpoint), "the daemon ends")


@pytest.mark.parametrize("words", [
    ("-t", "quietfs"),
    ("-t", "fuse.quietfs"),
    ("-t", "quietfs", "-nsvr"),
    ("-t", "quietfs", "-o", "defaults,rw,relatime,nofail,_netdev,x-systemd.automount,depth=2"),
], ids=" ".join)
def test_mount_command_gives_a_mirror(source, mountpoint, words):
    assert run("mount", *words, source, mountpoint).stderr == ""
    check_and_unmount(mountpoint)


def test_options_take_effect(source, mountpoint):
    run("mount", "-t", "quietfs", "-o", "noexec,allow_other", source, mountpoint)
    assert {"noexec", "allow_other"} <= set(mount_at(mountpoint).options)
    check_and_unmount(mountpoint)


def test_fstab_line_of_the_manual_mounts_once(source, mountpoint, scratch):
    line = example("fstab and systemd", "text").replace("/dat", str(source))
    escaped = str(mountpoint).replace(" ", r"\040")
    (scratch / "fstab").write_text(line.replace("/mnt/quiet", escaped))
    for _ in range(2):
        assert run("mount", "--fstab", scratch / "fstab", "--all").stderr == ""
    check_and_unmount(mountpoint)


def test_fake_mount_mounts_nothing(source, mountpoint):
    run("mount", "--fake", "-t", "quietfs", source, mountpoint)
    assert not mount_at(mountpoint)


def test_failures_have_the_exit_codes_of_mount(source, mountpoint):
    result = run("mount", "-t", "quietfs", "-o", "deepth=2", source, mountpoint, status=1)
    assert "did you mean 'depth'" in result.stderr
    result = run("mount", "-t", "quietfs", source / "missing", mountpoint, status=32)
    assert "No such file" in result.stderr
    assert not mount_at(mountpoint)


def test_remount_is_refused_and_leaves_the_mirror(source, mountpoint):
    run("mount", "-t", "quietfs", source, mountpoint)
    assert "quietfs set" in run("mount", "-o", "remount,rw", mountpoint, status=1).stderr
    check_and_unmount(mountpoint)


@pytest.mark.parametrize("words", [(), ("a",), ("a", "b", "c"), ("a", "b", "-x"), ("a", "b", "-o")])
def test_helper_refuses_wrong_usage(prefix, words):
    assert "usage: mount.quietfs" in run(prefix / "sbin/mount.quietfs", *words, status=1).stderr
