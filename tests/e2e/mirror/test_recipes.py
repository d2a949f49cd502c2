"""The recipes of docs/tools.md that use a mountpoint, run as they are printed and restored."""

import os
import tarfile

import pytest

from support.cache import cached_bytes, evict
from support.commands import run
from support.manual import run_recipe
from support.needs import require_programs
from support.trees import IDENTITY, assert_same_tree, make_random_tree, regular_files


@pytest.fixture
def backups(scratch):
    (scratch / "backups").mkdir()
    return scratch / "backups"


@pytest.fixture
def restored(scratch):
    (scratch / "restored").mkdir()
    return scratch / "restored"


@pytest.fixture
def back_up(source, backups, mount):
    """Follows a recipe on a random tree, through a new mount each time."""
    make_random_tree(source, seed=8, entries=60)

    def back_up(heading):
        evict(*regular_files(source))
        mirror = mount(source)
        run_recipe(heading, {"/mnt/quiet": mirror.path, "/backup": backups})
        mirror.unmount()
        assert cached_bytes(*regular_files(source)) == 0

    return back_up


UNTAR = ("tar", "-xp", "--numeric-owner", "--acls", "--xattrs", "--xattrs-include=*", "-f")


def test_gnu_tar(back_up, source, backups, restored):
    back_up("GNU tar")
    run(*UNTAR, backups / "dat.tar", "-C", restored)
    assert_same_tree(source, restored, IDENTITY)


def test_gnu_tar_incremental_after_a_remount_holds_only_what_changed(back_up, source, backups,
                                                                     restored):
    (source / "changes").write_text("old")
    (source / "goes").touch()
    back_up("GNU tar, incremental")
    [full] = backups.glob("*.tar")
    full = full.rename(backups / "full")
    (source / "changes").write_text("new")
    (source / "goes").unlink()
    back_up("GNU tar, incremental")
    [increment] = backups.glob("*.tar")
    with tarfile.open(increment) as members:
        assert [member.name for member in members if member.isfile()] == ["./changes"]
    for archive in (full, increment):
        run(*UNTAR, archive, "--listed-incremental", os.devnull, "-C", restored)
    assert_same_tree(source, restored, IDENTITY)


def test_bsdtar(back_up, source, scratch, backups, restored):
    require_programs("bsdtar")
    back_up("bsdtar")
    (scratch / "native").mkdir()
    run_recipe("bsdtar", {"/mnt/quiet": source, "/backup": scratch / "native"})
    run("bsdtar", "-xpf", backups / "dat.tar", "-C", restored)
    (scratch / "expected").mkdir()
    run("bsdtar", "-xpf", scratch / "native/dat.tar", "-C", scratch / "expected")
    assert_same_tree(scratch / "expected", restored, IDENTITY)
    assert len(regular_files(restored)) == len(regular_files(source))


@pytest.mark.parametrize("tool", ["rsync", "cp"])
def test_copying_tool(back_up, source, backups, tool):
    require_programs(tool)
    back_up(tool)
    assert_same_tree(source, backups / "dat", IDENTITY)
