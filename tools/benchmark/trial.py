"""What tools/try does after the build: tar through quietfs, and what that left in the cache."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import cache, data, processes
from .contenders import SINK, quietfs_daemon
from .model import MIB, Failed

SAMPLE_FILES = 4
SAMPLE_FILE_SIZE = 128 * MIB
TAR_SAW_CHANGES = 1


@dataclass(frozen=True)
class Census:
    cached: int
    unknown_files: int  # other users', or gone


def census(source: Path, listed_in: Path) -> Census:
    """Counts the source's cached bytes. Listing its mirror instead spares its access times."""
    cached = unknown_files = 0
    for folder, _, names in os.walk(listed_in):
        for path in (Path(folder, name) for name in names):
            try:
                if path.is_file() and not path.is_symlink():
                    cached += cache.cached_bytes([source / path.relative_to(listed_in)])
            except OSError:
                unknown_files += 1
    return Census(cached, unknown_files)


def archive(root: Path) -> tuple[int, float]:
    """Returns the archive's size and the seconds that it took."""
    start = time.monotonic()
    tar = subprocess.run(["tar", "--totals", "-C", root, "-cf", SINK, "."], stderr=subprocess.PIPE,
                         text=True, errors="replace", env=os.environ | {"LC_ALL": "C"})
    seconds = time.monotonic() - start
    total = re.search(r"^Total bytes written: (\d+).*\n", tar.stderr, re.MULTILINE)
    sys.stderr.write(tar.stderr.replace(total[0], "") if total else tar.stderr)
    if total is None or tar.returncode not in (0, TAR_SAW_CHANGES):
        raise Failed("tar could not read everything; see its messages above")
    return int(total[1]), seconds


def try_tar(label: str, source: Path, root: Path) -> None:
    before = census(source, root)
    size, seconds = archive(root)
    after = census(source, root)
    print(f"{label + ':':21}{size / MIB:.0f} MiB in {seconds:.2f} s, {size / MIB / seconds:.0f} "
          f"MiB/s; in the page cache: {before.cached / MIB:.0f} MiB before, "
          f"{after.cached / MIB:.0f} MiB after")
    if after.unknown_files:
        print(f"{after.unknown_files} files are not counted: only a file's owner and root can see "
              "what is cached of it")


def try_mirror(quietfs: str, source: Path) -> None:
    mountpoint = Path(tempfile.mkdtemp(prefix="quietfs-try-"))
    try:
        with processes.mounted([*quietfs_daemon(quietfs), source, mountpoint], mountpoint):
            try_tar("tar through quietfs", source, mountpoint)
    finally:
        with suppress(OSError):
            mountpoint.rmdir()


def try_sample(quietfs: str) -> None:
    # Not /tmp, which is often a tmpfs: all of that is page cache.
    parent = os.environ.get("TMPDIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="quietfs-try-", dir=parent) as folder:
        sample = Path(folder).resolve()
        print(f"tools/try: making a sample in {sample}, and letting it settle for "
              f"{data.SETTLED_SECONDS:.0f} s, as fresh files are read more slowly", file=sys.stderr)
        data.write_large(SAMPLE_FILES, SAMPLE_FILE_SIZE, sample)
        time.sleep(data.SETTLED_SECONDS)
        try_mirror(quietfs, sample)
        try_tar("plain tar", sample, sample)


def main(quietfs: str, source: str | None = None) -> None:
    if source is None:
        try_sample(quietfs)
    else:
        try_mirror(quietfs, Path(source).resolve())


if __name__ == "__main__":
    with processes.plain_errors("tools/try"):
        main(*sys.argv[1:])
