"""Where on an md array the direct reads of a file begin and end, as the kernel saw them."""

import fcntl
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import cache

TRACE_INSTANCES = Path("/sys/kernel/tracing/instances")
DIRECT_READ = re.compile(r"pos (0x\w+) length (0x\w+) flags DIRECT")

FS_IOC_FIEMAP = 0xC020660B
FIEMAP_HEADER = struct.Struct("=QQIIII")
FIEMAP_EXTENT = struct.Struct("=QQQ32x")
MOST_EXTENTS = 1024


@dataclass(frozen=True)
class Extent:
    offset: int
    address: int
    length: int


def extents_of(path: Path) -> list[Extent]:
    request = bytearray(FIEMAP_HEADER.size + MOST_EXTENTS * FIEMAP_EXTENT.size)
    FIEMAP_HEADER.pack_into(request, 0, 0, path.stat().st_size, 0, 0, MOST_EXTENTS, 0)
    with cache.opened(path) as fd:
        fcntl.ioctl(fd, FS_IOC_FIEMAP, request)
    count = FIEMAP_HEADER.unpack_from(request)[3]
    found = FIEMAP_EXTENT.iter_unpack(request[FIEMAP_HEADER.size:])
    return [Extent(*fields) for fields in found][:count]


def address_of(offset: int, extents: list[Extent]) -> int:
    return next(extent.address + offset - extent.offset for extent in extents
                if 0 <= offset - extent.offset < extent.length)


def parse_reads(trace: str) -> list[range]:
    """The kernel traces every step of a read. Its steps share an end, and the first is longest."""
    starts: dict[int, int] = {}
    for match in DIRECT_READ.finditer(trace):
        start, length = int(match[1], 16), int(match[2], 16)
        starts.setdefault(start + length, start)
    return [range(start, end) for end, start in sorted(starts.items())]


@contextmanager
def traced_reads(path: Path) -> Iterator[list[range]]:
    """Afterwards the list holds the direct reads of the file, as ranges of offsets."""
    reads: list[range] = []
    instance = Path(tempfile.mkdtemp(dir=TRACE_INSTANCES))
    event = instance / "events/iomap/iomap_iter"
    try:
        (event / "filter").write_text(f"ino == {path.stat().st_ino}")
        (event / "enable").write_text("1")
        yield reads
        (event / "enable").write_text("0")
        reads += parse_reads((instance / "trace").read_text())
    finally:
        instance.rmdir()


def aligned_share(path: Path, reads: list[range], stripe: int) -> float | None:
    """Of the reads in steady state, the share that begins and ends on a stripe boundary. Steady
    state is after the file's first quarter, and before the read that reaches its end."""
    size = path.stat().st_size
    extents = extents_of(path)
    aligned = [address_of(read.start, extents) % stripe == 0
               and (address_of(read.stop - 1, extents) + 1) % stripe == 0
               for read in reads if read.start >= size // 4 and read.stop < size]
    return sum(aligned) / len(aligned) if aligned else None


def cut_head(path: Path, length: int) -> None:
    """Removes a file's first bytes and leaves the rest where it is on the drives."""
    subprocess.run(["fallocate", "--collapse-range", "--offset=0", f"--length={length}", path],
                   check=True)
