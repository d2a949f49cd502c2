"""Other file systems inside the source, the mirror itself among them."""

import errno
import io
import os
import tarfile

import pytest

from support.commands import run
from support.filesystems import loop_filesystem, mounted, tmpfs
from support.mirrors import outwait_attributes
from support.processes import USER, as_user, require_user_namespaces
from support.readers import tar_of
from support.trees import walk

PARTS = ("one", "two")


@pytest.fixture(params=["mounts", "subvolumes"])
def nested(request, source, cleanup):
    """A source with two file systems inside, whose inode numbers are the same."""
    if request.param == "subvolumes":
        cleanup.enter_context(loop_filesystem("btrfs", source))
    for part in PARTS:
        if request.param == "subvolumes":
            run("btrfs", "subvolume", "create", source / part)
        else:
            cleanup.enter_context(loop_filesystem("ext4", source / part))
        (source / part / "file").write_text(part)
        os.link(source / part / "file", source / part / "link")
        (source / part / "directory").mkdir()
    (source / "outer").write_text("outer")
    assert (source / "one/file").stat().st_ino == (source / "two/file").stat().st_ino
    return source


@pytest.mark.sanitize
def test_shared_inode_numbers_make_no_false_links_or_loops(nested, mount):
    mirror = mount(nested)
    archive = tar_of(mirror.path, "--sort=name")
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        links = {member.name: member.linkname for member in members if member.islnk()}
    assert links == {"./one/link": "./one/file", "./two/link": "./two/file"}
    assert archive == tar_of(nested, "--sort=name")
    assert run("find", mirror.path).stderr == ""


def test_inode_numbers_are_distinct_and_independent_of_the_order_of_access(nested, mount):
    names = [path.relative_to(nested) for path in walk(nested) if path.name != "link"]
    numberings = []
    for order in (names, names[::-1]):
        mirror = mount(nested)
        numberings.append({name: (mirror / name).lstat().st_ino for name in order})
        listed = {entry.name: entry.inode() for entry in os.scandir(mirror / "two")}
        assert listed["file"] == (mirror / "two/file").stat().st_ino
        mirror.unmount()
    assert numberings[0] == numberings[1]
    assert len(set(numberings[0].values())) == len(names)


def test_nested_file_systems_get_one_warning_about_x(nested, mount):
    mirror = mount(nested)
    run("find", mirror.path)
    [warning] = mirror.messages()
    assert "one_file_system" in warning


def test_one_file_system_shows_them_as_empty_directories(nested, mount):
    mirror = mount(nested, "one_file_system")
    assert sorted(path.name for path in walk(mirror.path)) == ["one", "outer", "two"]
    assert not (mirror / "one/file").exists()
    assert tar_of(mirror.path) == tar_of(nested, "--one-file-system")
    assert not any("one_file_system" in line for line in mirror.messages())


def test_later_mount_is_never_shown_as_the_directory_that_it_covers(source, cleanup, mount):
    (source / "later").mkdir()
    (source / "later/covered").touch()
    mirror = mount(source)
    assert os.listdir(mirror / "later") == ["covered"]
    cleanup.enter_context(tmpfs(source / "later"))
    (source / "later/file").touch()
    outwait_attributes()
    for look, name in ((os.listdir, "later"), (os.stat, "later/covered"), (os.stat, "later/file")):
        with pytest.raises(OSError) as failure:
            look(mirror / name)
        assert failure.value.errno == errno.ESTALE, name


def test_source_that_is_mounted_over_later_never_looks_empty(source, cleanup, mount):
    mirror = mount(source)
    cleanup.enter_context(tmpfs(source))
    (source / "file").touch()
    with pytest.raises(OSError) as failure:
        os.listdir(mirror.path)
    assert failure.value.errno == errno.ESTALE


@pytest.mark.parametrize("propagation", ["private", "shared"])
@pytest.mark.parametrize("user", [None, USER])
def test_mountpoint_inside_the_source_is_an_empty_directory(source, cleanup, mount, propagation,
                                                            user):
    if user:
        require_user_namespaces()
    cleanup.enter_context(mounted(source, "--bind", f"--make-{propagation}", source))
    (source / "file").write_text("content")
    mirror = mount(source, mountpoint=source / "quiet", user=user)
    found = run(*(as_user(user) if user else ()), "find", mirror.path, "-printf", "%P %y\\n")
    assert sorted(found.stdout.splitlines()) == [" d", "file f", "quiet d"]
