"""The commands of docs/forensics.md, as they are printed."""

import os
import re

from support.commands import run
from support.filesystems import loop_filesystem
from support.manual import DOCS
from support.needs import require_fuse, require_programs
from support.trees import MIB, write_random

PAGE = (DOCS / "forensics.md").read_text()


def blocks(heading):
    [section] = re.findall(rf"^### {heading}\n(.*?)^#+ ", PAGE, flags=re.M | re.S)
    return re.findall(r"^```sh\n(.*?)^```", section, flags=re.M | re.S)


def run_block(block, programs, top, **variables):
    script = re.sub(r"(?<= )/(dat|evidence|restore|mnt)\b", lambda path: f"{top}{path[0]}", block)
    path = f"{programs}:{os.environ['PATH']}"
    return run("bash", "-eo", "pipefail", "-c", script,
               env=os.environ | variables | {"PATH": path}).stdout


def test_one_capture(quietfs_s3, scratch):
    require_programs("hashdeep", "mactime", "jq")
    (scratch / "dat").mkdir()
    write_random(scratch / "dat/file", MIB)

    def step(heading, **variables):
        return run_block(*blocks(heading), quietfs_s3.parent, scratch, **variables)

    digest = step("Capture").split()[0]
    assert digest in step("Verify", digest=digest)
    assert step("Check without quietfs", digest=digest).count(": OK\n") == 7
    assert "Audit passed" in step("Restore and audit")
    assert f'"{scratch}/dat/file"' in step("Read the timeline")


def test_every_member_of_the_record_is_described(capture, source):
    (source / "file").write_text("text")
    assert [member for member in capture(source).custody() if f"`{member}`" not in PAGE] == []


def test_btrfs_snapshot_stands_still(quietfs, capture, scratch, cleanup):
    require_fuse()
    live = cleanup.enter_context(loop_filesystem("btrfs", scratch / "dat"))
    (scratch / "mnt/quiet").mkdir(parents=True)
    data = write_random(live / "file", 2 * MIB)
    begin, end = blocks("A btrfs snapshot")
    run_block(begin, quietfs.parent, scratch)
    with (live / "file").open("r+b") as file:
        file.write(b"later")
    (live / "new").touch()
    assert (scratch / "mnt/quiet/file").read_bytes() == data
    assert not (scratch / "mnt/quiet/new").exists()
    assert (capture(live / ".snapshot").pull(scratch / "copy") / "file").read_bytes() == data
    run_block(end, quietfs.parent, scratch)
    assert sorted(os.listdir(live)) == ["file", "new"]
