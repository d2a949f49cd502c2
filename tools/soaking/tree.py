"""The files of the source, and what may happen to each."""

import enum
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmark.model import KIB, MIB

BLOCK = 8 * KIB
LIVE_VOLUMES = ("ext4", "xfs", "btrfs")
FRAIL_VOLUME = "frail"  # its device fails, so it is never written: a lost write is not our fault
ODD_SIZES = (0, 1, 511, 4095, 4096, 4097, 32 * KIB, 256 * KIB + 1)


class Kind(enum.Enum):
    STILL = "still"
    OVERWRITTEN = "overwritten"
    SPARSE = "sparse"  # holes are punched and filled
    RESIZED = "resized"  # grows and is cut
    REPLACED = "replaced"  # renamed over, or removed with its directory


@dataclass(frozen=True)
class File:
    number: int
    volume: str
    kind: Kind
    capacity: int  # its size at the start, which it never exceeds
    is_calm: bool  # changes so rarely that it settles in between

    @property
    def directory(self) -> str:
        return f"{self.volume}/{self.kind.value}"

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.number}"

    @property
    def blocks(self) -> range:
        return blocks_of(0, self.capacity)

    @property
    def keeps_size(self) -> bool:
        return self.kind not in (Kind.RESIZED, Kind.REPLACED)


def blocks_of(start: int, end: int) -> range:
    return range(start // BLOCK, -(-end // BLOCK))


def sketch(rng: random.Random) -> Iterator[tuple[str, Kind, int]]:
    def about(size: int) -> int:
        return rng.randrange(size // 2, size)

    # Larger than a window, so that pages are dropped behind its readers.
    yield rng.choice(LIVE_VOLUMES), Kind.STILL, 16 * MIB + 1
    for volume in LIVE_VOLUMES:
        sizes = {
            Kind.STILL: [*ODD_SIZES, about(2 * MIB), *(about(64 * KIB) for _ in range(40))],
            Kind.OVERWRITTEN: [about(4 * MIB), about(2 * MIB), about(64 * KIB), about(64 * KIB)],
            Kind.SPARSE: [about(2 * MIB), about(MIB)],
            Kind.RESIZED: [about(2 * MIB), about(MIB), about(64 * KIB), about(64 * KIB)],
            Kind.REPLACED: [about(MIB), *(about(64 * KIB) for _ in range(11))],
        }
        yield from ((volume, kind, size) for kind in sizes for size in sizes[kind])
    for size in [about(2 * MIB) for _ in range(3)] + [about(128 * KIB) for _ in range(20)]:
        yield FRAIL_VOLUME, Kind.STILL, size


class Tree:
    def __init__(self, rng: random.Random) -> None:
        self.files = [File(number, volume, kind, size, is_calm=number % 2 == 1)
                      for number, (volume, kind, size) in enumerate(sketch(rng))]
        self.by_path = {file.path: file for file in self.files}
        self.directories: dict[str, list[File]] = {}
        for file in self.files:
            self.directories.setdefault(file.directory, []).append(file)

    def file_at(self, path: str) -> File | None:
        """A replacement that has not got its name yet counts as the file."""
        return self.by_path.get(path.removesuffix(".new"))
