"""The generated trees. Each is made once, and is as a rule handed out only once it is settled."""

import fcntl
import os
import random
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import cache, cgroup
from .model import KIB, MIB, Settings, Unavailable

SETTLED_SECONDS = 10.5
SMALL_FILES = 30_000
FILES_PER_DIRECTORY = 300
# A cached inode takes more kernel memory than this, on any file system.
LEAST_INODE_BYTES = 768
# Dirty pages are flushed and dropped in steps of this size, so that making data evicts little.
FLUSH_BYTES = 64 * MIB


@dataclass(frozen=True)
class Tree:
    root: Path
    size: int  # the sum of its files' sizes

    def files(self) -> list[Path]:
        return files_under(self.root)


def files_under(root: Path) -> list[Path]:
    return [Path(folder, name) for folder, _, names in os.walk(root) for name in sorted(names)]


def sizes_under(root: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in files_under(root)}


def finish(root: Path) -> int:
    """Syncs a new tree and drops it from the cache. Returns its size."""
    cache.sync_file_system(root)
    sizes = sizes_under(root)
    cache.drop(path for path, size in sizes.items() if size)
    return sum(sizes.values())


def build(root: Path, write: Callable[[Path], None]) -> int:
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    write(root)
    return finish(root)


def tree(settings: Settings, name: str, write: Callable[[Path], None], room: int = 0,
         settled: bool = True) -> Tree:
    """The tree of that name. If it is not there yet, the picklable `write` fills a directory with
    it, for which `room` bytes must be free."""
    root = settings.data / name
    stamp = settings.data / f"{name}.size"
    with (settings.data / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            if shutil.disk_usage(settings.data).free < room * 1.1:
                raise Unavailable(f"{settings.data} has no room for {room // MIB} MiB: use --dir")
            print(f"making {root}", file=sys.stderr)
            stamp.write_text(str(cgroup.without_trace(partial(build, root, write))))
    if settled:
        time.sleep(max(0, stamp.stat().st_mtime + SETTLED_SECONDS - time.time()))
    return Tree(root, int(stamp.read_text()))


def large_name(index: int) -> str:
    return f"large-{index}"


def write_large(count: int, each: int, root: Path) -> None:
    for index in range(count):
        with (root / large_name(index)).open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, each)
            for offset in range(0, each, FLUSH_BYTES):
                file.write(os.urandom(min(FLUSH_BYTES, each - offset)))
                file.flush()
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_small(count: int, mean_size: int, root: Path) -> None:
    """Sizes are spread evenly around the mean. Names are random, so that the orders by name, by
    inode and as listed all differ."""
    chance = random.Random(count)
    for index in range(count):
        folder = root / f"{index // FILES_PER_DIRECTORY:04}"
        if index % FILES_PER_DIRECTORY == 0:
            folder.mkdir()
        size = chance.randint(mean_size // 10, 2 * mean_size - mean_size // 10)
        (folder / f"{chance.getrandbits(64):016x}").write_bytes(os.urandom(size))


def large(settings: Settings, count: int, size: int | None = None, label: str = "large",
          settled: bool = True) -> Tree:
    """`count` incompressible files, named by large_name, of `size` (or --size) bytes in all."""
    each = (size or settings.size) // count
    return tree(settings, f"{label}-{count}x{each}", partial(write_large, count, each),
                room=count * each, settled=settled)


def warn_of_warm_inodes(root: Path, count: int) -> None:
    """Inodes that another program has cached are charged to its cgroup, and cannot be freed."""
    home = cgroup.own()
    if home is None:
        return
    with home.child() as group:
        cgroup.call_in(group, partial(sizes_under, root))
        if group.slab() < count * LEAST_INODE_BYTES:
            print(f"tools/bench: another program has cached the inodes of {root}; for cold "
                  f"figures, remove {root}.size, and the tree is made again", file=sys.stderr)


def small(settings: Settings, count: int = SMALL_FILES, label: str = "small") -> Tree:
    """Incompressible files of about 20 KiB."""
    made = tree(settings, f"{label}-{count}", partial(write_small, count, 20 * KIB),
                room=count * 24 * KIB)
    warn_of_warm_inodes(made.root, count)
    return made


def empty(settings: Settings, count: int) -> Tree:
    if 0 < os.statvfs(settings.data).f_favail < count * 1.1:
        raise Unavailable(f"{settings.data} has no room for {count} inodes: use --dir")
    return tree(settings, f"empty-{count}", partial(write_small, count, 0))
