"""A block device or a single file as the source."""

import errno
import hashlib
import json
import os
import random
import stat

import pytest

from support.cache import cached_bytes, cached_bytes_of_descriptor, evict, opened
from support.commands import run
from support.filesystems import loop_device, mounted, tmpfs
from support.needs import require_programs, require_root
from support.processes import USER, as_user
from support.trees import MIB

DATA = random.Random(0).randbytes(40 * MIB + 3 * 4096)
DIGEST = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def image(scratch):
    (scratch / "image").write_bytes(DATA)
    return scratch / "image"


@pytest.fixture
def device(image, cleanup):
    return cleanup.enter_context(loop_device(image))


def raw_name(device):
    return f"{os.path.basename(device)}.raw"


@pytest.mark.sanitize
@pytest.mark.parametrize("sector_size, size", [(512, len(DATA) - 512), (4096, len(DATA))])
def test_device_is_one_read_only_regular_file(mount, image, cleanup, sector_size, size):
    os.truncate(image, size)
    device = cleanup.enter_context(loop_device(image, sector_size))
    held = cleanup.enter_context(opened(device))
    mirror = mount(device, "strict")
    [raw] = mirror.path.iterdir()
    status = raw.stat()
    assert raw.name == raw_name(device) and stat.S_ISREG(status.st_mode)
    assert (status.st_size, status.st_blocks * 512, status.st_mode & 0o333) == (size, size, 0)
    os.posix_fadvise(held, 0, 0, os.POSIX_FADV_DONTNEED)
    assert run("sha256sum", raw).stdout.split()[0] == hashlib.sha256(DATA[:size]).hexdigest()
    with opened(raw) as fd:
        assert os.pread(fd, 1000, size - 123) == DATA[size - 123:size]
        assert os.pread(fd, 1000, size) == b""
        assert (os.lseek(fd, 7, os.SEEK_DATA), os.lseek(fd, 7, os.SEEK_HOLE)) == (7, size)
    assert cached_bytes_of_descriptor(held) == 0
    assert mirror.messages() == []
    with pytest.raises(OSError) as refusal:
        raw.open("r+b")
    assert refusal.value.errno == errno.EROFS


def test_sleuth_kit_and_a_loop_mount_read_an_ext4_device(mount, scratch, source, cleanup):
    require_programs("fls", "icat", "mkfs.ext4")
    (source / "folder").mkdir()
    (source / "folder" / "exhibit").write_bytes(DATA[:MIB])
    run("mkfs.ext4", "-q", "-d", source, scratch / "ext4", "16M")
    device = cleanup.enter_context(loop_device(scratch / "ext4"))
    raw = mount(device) / raw_name(device)
    [row] = [row for row in run("fls", "-r", "-p", raw).stdout.splitlines() if "exhibit" in row]
    assert row.endswith("\tfolder/exhibit")
    assert run("icat", raw, row.split()[1].rstrip(":"), text=False).stdout == DATA[:MIB]
    with mounted(scratch / "inner", "-o", "ro,loop", raw) as inner:
        assert (inner / "folder" / "exhibit").read_bytes() == DATA[:MIB]


def test_device_goes_by_the_name_it_was_given(mount, scratch, device):
    (scratch / "vg-data").symlink_to(device)
    assert os.listdir(mount(scratch / "vg-data").path) == ["vg-data.raw"]


@pytest.mark.parametrize("tool", [("tar", "-Scf", "-", "."), ("bsdtar", "-cf", "-", ".")])
def test_archivers_take_the_directory_of_a_device(mount, device, tool):
    require_programs(tool[0])
    archive = run(*tool, cwd=mount(device, "allow_other").path, text=False)
    assert archive.stderr == b""
    assert run("tar", "-xO", input=archive.stdout, text=False).stdout == DATA


def test_device_that_grows_is_seen_to(mount, image, device):
    raw = mount(device, "attr_timeout=0") / raw_name(device)
    with image.open("ab") as file:
        file.write(b"x" * MIB)
    run("losetup", "--set-capacity", device)
    assert raw.read_bytes() == DATA + b"x" * MIB


def test_file_is_shown_alone_and_stays_cold(mount, image):
    os.setxattr(image, "user.case", b"17")
    evict(image)
    mirror = mount(image)
    assert os.listdir(mirror.path) == ["image"] and os.listxattr(mirror.path) == []
    assert not (mirror / "other").exists()
    assert (mirror / "image").stat()[:2] == image.stat()[:2]
    assert os.getxattr(mirror / "image", "user.case") == b"17"
    assert run("sha256sum", "image", cwd=mirror.path).stdout.split()[0] == DIGEST
    assert cached_bytes(image) == 0


def test_user_moves_no_access_time_of_anothers_file(mount, source, cleanup):
    cleanup.enter_context(tmpfs(source, "strictatime,mode=711"))
    (source / "file").write_text("text")
    os.utime(source / "file", (1, 2))
    mirror = mount(source / "file", "strict", user=USER)
    assert run(*as_user(USER), "cat", mirror / "file").stdout == "text"
    assert (source / "file").stat().st_atime == 1


def test_replaced_file_is_an_error_not_the_old_bytes(mount, image, scratch):
    mirror = mount(image)
    (scratch / "new").write_text("new")
    (scratch / "new").replace(image)
    assert "Stale" in run("cat", mirror / "image", status=1).stderr


@pytest.mark.parametrize("kind", ["image", "device"])
def test_run_puts_the_mirror_over_the_real_path(public_quietfs, request, kind):
    require_root()
    path = request.getfixturevalue(kind)
    script = 'stat -f -c %T "$0"; sha256sum "$0"; sha256sum "$0"'
    result = run(public_quietfs, "run", "-o", "reads=window", path, "--", "sh", "-ec", script, path)
    assert result.stdout.split() == ["fuseblk", DIGEST, str(path), DIGEST, str(path)]
    assert result.stderr == ""


def test_run_shows_a_file_that_grew_after_a_window(public_quietfs, image, scratch):
    require_root()
    os.link(image, scratch / "real")
    script = ('cat image >/dev/null; echo more >>real; '
              'until [ "$(tail -c 5 image)" = more ]; do sleep 0.05; done')
    run(public_quietfs, "run", "-o", "reads=window", image, "--", "sh", "-c", script, cwd=scratch)


def test_inspect_and_cached_look_at_the_device_not_at_dev(quietfs, device):
    lines = [line.strip() for line in run(quietfs, "inspect", device).stdout.splitlines()]
    assert "block device" in lines and "direct I/O   yes" in lines
    assert any(line.startswith(f"{os.path.basename(device)}: drive") for line in lines)
    with opened(device) as fd:
        os.read(fd, MIB)
        [census] = json.loads(run(quietfs, "cached", "--json", device).stdout)
    assert 0 < census["cached_bytes"] <= census["bytes"] == len(DATA)


def test_device_without_a_size_is_refused(quietfs, scratch, source, cleanup):
    (scratch / "empty").touch()
    device = cleanup.enter_context(loop_device(scratch / "empty"))
    assert "size of 0" in run(quietfs, device, source, status=1).stderr
