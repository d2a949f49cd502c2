"""Each user can read through the mirror exactly what they can read in the source."""

import os
import pwd
import shutil

import pytest

from support.cache import opened
from support.commands import run
from support.filesystems import mounted
from support.mirrors import outwait_attributes
from support.needs import require_programs, require_root
from support.processes import OTHER_USER, USER, as_user
from support.readers import read_file
from support.trees import acl


def view(user, directory, *command):
    """All that a command shows to a user."""
    result = run(*as_user(user), *command, cwd=directory, status=None)
    return result.returncode, result.stdout, result.stderr


def make_guarded_tree(source):
    """Returns the names of files that modes, groups and ACLs guard, on them and above them."""
    account = pwd.getpwnam(USER)
    names = []
    for guard, owner, group, mode, access in (
        ("public", 0, 0, 0o755, None), ("private", 0, 0, 0o700, None),
        ("own", account.pw_uid, 0, 0o700, None), ("not-own", account.pw_uid, 0, 0o055, None),
        ("group", 0, account.pw_gid, 0o750, None), ("list-only", 0, 0, 0o744, None),
        ("enter-only", 0, 0, 0o711, None),
        ("acl-grants", 0, 0, 0o700, acl(account.pw_uid, 0o5, group=0, other=0)),
        ("acl-denies", 0, 0, 0o755, acl(account.pw_uid, 0)),
    ):
        (source / f"{guard}.d").mkdir()
        for name in (guard, f"{guard}.d/file"):
            (source / name).write_text(f"{name}\n")
            os.setxattr(source / name, "user.note", b"note")
            os.setxattr(source / name, "trusted.note", b"for root")
            names.append(name)
        for path in (source / guard, source / f"{guard}.d"):
            os.chown(path, owner, group)
            path.chmod(mode)
            if access:
                os.setxattr(path, "system.posix_acl_access", access)
    return names


@pytest.mark.parametrize("user", [USER, OTHER_USER])
def test_allow_other_gives_each_user_their_own_view(source, mount, user):
    require_root()
    require_programs("getfattr")
    names = make_guarded_tree(source)
    mirror = mount(source, "allow_other")
    run("tar", "-C", mirror.path, "-cf", "-", ".")  # whatever root leaves cached must not help
    for command in (("cat", *names), ("ls", "-lR"), ("getfattr", "-d", "-m", "-", *names)):
        assert view(user, mirror.path, *command) == view(user, source, *command)
    _, readable, refused = view(user, mirror.path, "cat", *names)
    assert "public" in readable and "private" in refused


def test_withdrawn_permission_takes_effect(settled_spare, mount):
    mirror = mount(settled_spare, "allow_other")
    assert view(USER, mirror.path, "cat", "small/000", "small/001")[0] == 0
    (settled_spare / "small/000").chmod(0o600)
    os.setxattr(settled_spare / "small/001", "system.posix_acl_access",
                acl(pwd.getpwnam(USER).pw_uid, 0))
    outwait_attributes()
    assert view(USER, mirror.path, "cat", "small/000", "small/001")[:2] == (1, "")


def test_allow_other_works_on_a_source_without_acls(source, cleanup, mount):
    cleanup.enter_context(mounted(source, "-t", "ramfs", "ramfs"))
    (source / "public").write_text("content")
    assert view(USER, mount(source, "allow_other").path, "cat", "public") == (0, "content", "")


def test_without_allow_other_nobody_else_gets_in(source, mount):
    (source / "public").write_text("content")
    assert "Permission denied" in run(*as_user(USER), "cat", mount(source) / "public",
                                      status=1).stderr


def test_name_that_cannot_be_examined_is_still_listed(source, mount):
    (source / "list-only").mkdir(mode=0o744)
    (source / "list-only/name").touch()
    mirror = mount(source, user=USER)
    for command in (("ls", "-f", "list-only"), ("stat", "list-only/name")):
        through_mirror = view(USER, "/", "env", "-C", mirror.path, *command)
        assert through_mirror == view(USER, source, *command)
        assert "name" in through_mirror[1] or "Permission denied" in through_mirror[2]


@pytest.mark.sanitize
def test_directory_swapped_for_a_symlink_never_leads_outside(source, scratch, mount):
    for top, content in ((source / "directory", "inside"), (scratch / "outside", "outside")):
        (top / "inner").mkdir(parents=True)
        (top / "inner/file").write_text(content)
    mirror = mount(source)
    with opened(mirror / "directory/inner", os.O_PATH) as held:
        shutil.rmtree(source / "directory")
        (source / "directory").symlink_to(scratch / "outside")
        with pytest.raises(OSError):
            read_file(f"/proc/self/fd/{held}/file")
        with pytest.raises(OSError):
            os.listdir(f"/proc/self/fd/{held}")


def test_file_swapped_for_a_fifo_is_an_error_and_no_hang(source, mount):
    (source / "file").write_text("content")
    with opened(mount(source) / "file", os.O_PATH) as held:
        (source / "file").unlink()
        os.mkfifo(source / "file")
        with pytest.raises(OSError):
            read_file(f"/proc/self/fd/{held}")


def test_device_file_in_the_mirror_cannot_be_opened(source, mount):
    require_root()
    os.mknod(source / "null", 0o20666, os.stat("/dev/null").st_rdev)
    with pytest.raises(PermissionError):
        read_file(mount(source) / "null")
