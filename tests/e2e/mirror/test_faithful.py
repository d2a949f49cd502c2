"""The mirror equals the source in everything that a backup can record."""

import errno
import fcntl
import os
import struct

import pytest

from support.cache import evict, opened
from support.commands import run
from support.filesystems import loop_filesystem, mounted
from support.needs import require_programs
from support.processes import USER, as_user, give_to, require_user_namespaces, without
from support.readers import READERS, read_file, tar_of
from support.trees import (AWKWARD_SIZES, MIB, assert_same_tree, data_extents, describe,
                           make_random_tree, regular_files, walk, write_random)

FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_NODUMP_FL = 0x80086601, 0x40086602, 0x40

# tar names sparse members after its process unless told, and reading the source moves atimes.
EVERYTHING = ("--sparse", "--sparse-version=0.0", "--xattrs", "--xattrs-include=*", "--acls",
              "--sort=name", "--numeric-owner",
              "--pax-option=exthdr.name=%d/PaxHeaders/%f,delete=atime")


@pytest.mark.parametrize("seed", [pytest.param(1, marks=pytest.mark.sanitize), 2])
def test_backup_of_a_random_tree_equals_that_of_the_source(filesystem, mount, seed):
    require_programs("rsync")
    source = make_random_tree(filesystem / "tree", seed)
    evict(*regular_files(source))
    mirror = mount(source)
    through_mirror = tar_of(mirror.path, *EVERYTHING)
    assert through_mirror == tar_of(source, *EVERYTHING)
    assert run("rsync", "-aHAXni", "--checksum", "--delete", f"{mirror.path}/", source).stdout == ""
    assert_same_tree(source, mirror.path)
    # btrfs keeps tiny files in its metadata, where there is no direct I/O, and the user is told.
    assert len(mirror.messages()) <= (filesystem.name == "btrfs")


def test_top_directory_has_the_attributes_of_the_source(source, mount):
    source.chmod(0o1751)
    os.setxattr(source, "user.top", b"value")
    os.utime(source, ns=(1, 2))
    assert describe(mount(source).path) == describe(source)


def test_listing_has_the_order_types_and_inode_numbers_of_the_source(source, mount):
    def listing(directory):
        return [(entry.name, entry.inode(), entry.is_symlink(), entry.is_dir(follow_symlinks=False))
                for entry in os.scandir(directory)]

    make_random_tree(source, seed=3, entries=0)
    for number in range(2000):
        (source / f"{number:0{number % 200 + 1}}").touch()
    mirror = mount(source)
    assert listing(mirror.path) == listing(source)
    assert run("ls", "-f", mirror.path).stdout == run("ls", "-f", source).stdout


def test_rewound_listing_is_complete_and_fresh(source, mount):
    (source / "old").touch()
    with opened(mount(source).path) as fd:
        assert os.listdir(fd) == ["old"]
        (source / "new").touch()
        assert sorted(os.listdir(fd)) == ["new", "old"]


def test_inode_numbers_survive_a_remount(source, mount):
    make_random_tree(source, seed=4, entries=20)
    for _ in range(2):
        mirror = mount(source)
        assert_same_tree(source, mirror.path)
        mirror.unmount()


def test_times_before_1970_and_after_2038_are_kept(source, mount):
    (source / "file").touch()
    os.utime(source / "file", ns=(-10**18 + 1, 5 * 10**18 + 999_999_999))
    assert describe(source / "file")["mtime"] == (mount(source) / "file").stat().st_mtime_ns
    assert (source / "file").stat().st_atime_ns == (mount(source) / "file").stat().st_atime_ns


def test_tar_sparse_stores_the_data_of_a_dense_file(filesystem, mount):
    data = write_random(filesystem / "dense", MIB)
    assert data in tar_of(mount(filesystem).path, "--sparse")


def test_sparse_file_keeps_its_holes(filesystem, mount):
    with open(filesystem / "sparse", "wb") as file:
        for offset in (MIB, 5 * MIB):
            os.pwrite(file.fileno(), b"x" * 65536, offset)
        file.truncate(9 * MIB)
    with opened(mount(filesystem) / "sparse") as fd:
        assert data_extents(fd) == [(MIB, MIB + 65536), (5 * MIB, 5 * MIB + 65536)]


def flags_of(path):
    with opened(path) as fd:
        return struct.unpack("I4x", fcntl.ioctl(fd, FS_IOC_GETFLAGS, bytes(8)))[0]


def test_file_flags_are_those_of_the_source(filesystem, mount):
    (filesystem / "file").touch()
    (filesystem / "directory").mkdir()
    mirror = mount(filesystem)
    for name in ("file", "directory"):
        flags = flags_of(filesystem / name) | FS_NODUMP_FL
        with opened(filesystem / name) as fd:
            fcntl.ioctl(fd, FS_IOC_SETFLAGS, struct.pack("I4x", flags))
        assert flags_of(mirror / name) == flags


def test_statfs_is_that_of_the_source(source, cleanup, mount):
    cleanup.enter_context(loop_filesystem("ext4", source))
    wanted, got = os.statvfs(source), os.statvfs(mount(source).path)
    for field in ("bsize", "frsize", "blocks", "bfree", "bavail", "files", "ffree", "namemax"):
        assert getattr(got, f"f_{field}") == getattr(wanted, f"f_{field}"), field


def test_xattrs_of_every_size_namespace_and_file_type(source, cleanup, mount):
    cleanup.enter_context(loop_filesystem("xfs", source))
    (source / "file").touch()
    (source / "link").symlink_to("file")
    os.mkfifo(source / "fifo")
    os.setxattr(source / "file", "user.largest", b"v" * 65536)
    for number in range(200):
        os.setxattr(source / "file", f"user.{number:0200}", b"")
    for name in ("file", "link", "fifo"):
        os.setxattr(source / name, "trusted.of", name.encode(), follow_symlinks=False)
    mirror = mount(source)
    assert_same_tree(source, mirror.path)
    with pytest.raises(OSError) as failure:
        os.getxattr(mirror / "file", "user.absent")
    assert failure.value.errno == errno.ENODATA


def test_source_without_xattrs_is_no_error(source, cleanup, mount):
    cleanup.enter_context(mounted(source, "-t", "ramfs", "ramfs"))
    (source / "file").write_text("content")
    mirror = mount(source)
    assert os.listxattr(mirror / "file") == []
    with pytest.raises(OSError) as failure:
        os.getxattr(mirror / "file", "user.any")
    assert failure.value.errno in (errno.ENOTSUP, errno.ENODATA)
    assert tar_of(mirror.path, *EVERYTHING) == tar_of(source, *EVERYTHING)


@pytest.mark.sanitize
def test_paths_beyond_path_max_are_backed_up(source, mount):
    fd = os.open(source, os.O_RDONLY)
    for _ in range(45):
        os.mkdir("d" * 200, dir_fd=fd)
        parent, fd = fd, os.open("d" * 200, os.O_RDONLY, dir_fd=fd)
        os.close(parent)
    with open(f"/proc/self/fd/{fd}/leaf", "w") as leaf:
        leaf.write("deep down")
    os.symlink("t" * 4095, "link", dir_fd=fd)
    os.close(fd)
    archive = tar_of(mount(source).path)
    assert b"deep down" in archive
    assert archive == tar_of(source)


@pytest.mark.sanitize
@pytest.mark.parametrize("reads", ["auto", "direct", "window"])
def test_every_way_of_reading_gives_the_right_bytes(source, mount, reads):
    files = {size: write_random(source / str(size), size) for size in (*AWKWARD_SIZES, 9 * MIB + 5)}
    mirror = mount(source, f"reads={reads}")
    for reader in READERS:
        for size, data in files.items():
            assert read_file(mirror / str(size), reader) == data, (reader.__name__, size)


WRITES = {
    "open": lambda top: os.open(top / "file", os.O_WRONLY),
    "open both ways": lambda top: os.open(top / "file", os.O_RDWR),
    "open and cut": lambda top: os.open(top / "file", os.O_RDONLY | os.O_TRUNC),
    "create": lambda top: (top / "new").touch(),
    "truncate": lambda top: os.truncate(top / "file", 0),
    "unlink": lambda top: (top / "file").unlink(),
    "rename": lambda top: (top / "file").rename(top / "new"),
    "link": lambda top: os.link(top / "file", top / "new"),
    "symlink": lambda top: (top / "new").symlink_to("file"),
    "mkdir": lambda top: (top / "new").mkdir(),
    "rmdir": lambda top: (top / "directory").rmdir(),
    "mkfifo": lambda top: os.mkfifo(top / "new"),
    "chmod": lambda top: (top / "file").chmod(0o600),
    "chown": lambda top: os.chown(top / "file", os.getuid(), os.getgid()),
    "utime": lambda top: os.utime(top / "file"),
    "setxattr": lambda top: os.setxattr(top / "file", "user.new", b""),
    "removexattr": lambda top: os.removexattr(top / "file", "user.old"),
}


def test_every_write_gets_erofs(source, mount):
    (source / "file").write_text("content")
    os.setxattr(source / "file", "user.old", b"")
    (source / "directory").mkdir()
    before = tar_of(source, *EVERYTHING)
    mirror = mount(source)
    for name, write in WRITES.items():
        with pytest.raises(OSError) as refusal:
            write(mirror.path)
        assert refusal.value.errno == errno.EROFS, name
    assert tar_of(source, *EVERYTHING) == before


@pytest.mark.parametrize("user", [None, USER])
def test_access_times_of_the_source_never_change(source, cleanup, mount, user):
    if user:
        require_user_namespaces()
    cleanup.enter_context(loop_filesystem("ext4", source, "strictatime"))
    (source / "lost+found").rmdir()
    (source / "directory").mkdir()
    write_random(source / "directory/own", 2 * MIB)
    (source / "link").symlink_to("directory")
    give_to(USER, source)
    write_random(source / "of-another-user", 100)
    paths = [source, *walk(source)]
    for path in paths:
        os.utime(path, (1000, 2000), follow_symlinks=False)
    mirror = mount(source, user=user)
    tar_of(mirror.path, "--xattrs", "--sparse", prefix=as_user(user) if user else ())
    mirror.unmount()
    assert [path for path in paths if path.lstat().st_atime != 1000] == []


def test_user_who_cannot_protect_access_times_is_told_once(source, cleanup, mount):
    cleanup.enter_context(loop_filesystem("xfs", source, "strictatime"))
    for name in ("one", "two"):
        write_random(source / name, 100)
    mirror = mount(source, prefix=without("open_tree"), user=USER)
    assert tar_of(mirror.path, prefix=as_user(USER)) == tar_of(source)
    [warning] = mirror.messages()
    assert "access time" in warning
