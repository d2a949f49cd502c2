"""A block device as the source."""

import os
from pathlib import Path

import pytest

from support import s3_faults
from support.cache import opened
from support.commands import PATIENCE, run
from support.filesystems import loop_device, loop_filesystem
from support.trees import MIB, write_random


@pytest.fixture
def image(scratch):
    write_random(scratch / "image", 20 * MIB + 512)
    return scratch / "image"


def write_to(device, offset, data):
    with opened(device, os.O_WRONLY) as fd:
        os.pwrite(fd, data, offset)
        os.fsync(fd)


@pytest.mark.sanitize
def test_device_comes_back_as_a_raw_image_and_has_incrementals(local, image, scratch):
    with loop_device(image) as device:
        local.push(device)
        write_to(device, 7 * MIB, b"changed")
        assert "8 KiB new" in local.push(device, "--incremental").stderr
    local.pull(f"{scratch}/copy/")
    assert (scratch / "copy" / f"{Path(device).name}.raw").read_bytes() == image.read_bytes()


def test_device_is_known_by_the_link_that_names_it(local, image, scratch):
    """Numbers such as dm-3 and sdb go to other volumes after a snapshot or a reboot."""
    with loop_device(image) as one, loop_device(image) as other:
        for name, link, device in (("a", "db", one), ("b", "web", one), ("c", "db", other)):
            (scratch / link).unlink(missing_ok=True)
            (scratch / link).symlink_to(device)
            local.push(scratch / link, "--incremental", "--name", name)
    assert [(backup["source"], backup.get("parent")) for backup in local.json("list")] == [
        (f"{scratch}/db", None), (f"{scratch}/web", None), (f"{scratch}/db", "a")]
    assert local.json("list")[-1]["new_bytes"] == 0


def test_device_that_is_written_to_meanwhile_gives_exit_4(remote, scripted, image):
    uploader = remote(scripted)
    scripted.server.play(stall := s3_faults.Stall(), "CreateMultipartUpload")
    with loop_device(image) as device, uploader.start("push", "-o", "memory=12M", device,
                                                      uploader.store) as push:
        assert stall.reached.wait(PATIENCE)
        write_to(device, 0, b"changed")
        stall.release()
        assert push.wait(PATIENCE) == 4
        assert f"{device} changed while it was read".encode() in push.stderr.read()


def test_store_on_the_device_is_refused(local, source):
    with loop_filesystem("ext4", source):
        device = run("findmnt", "-no", "SOURCE", source).stdout.strip()
        assert "which it would change" in local.run("push", device, source / "store",
                                                    status=2).stderr
        assert not (source / "store").exists()
