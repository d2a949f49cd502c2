"""The writer's record of every change, and the judging of bytes against it.

A change is entered twice: as begun before its system call, and as done after it. So whatever a file
held between two moments lies between what was done at the first and what was begun at the second.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from . import content, shared
from .tree import BLOCK, File, Tree, blocks_of


@dataclass(frozen=True)
class Entries:
    cuts: memoryview  # per file: how often it was made shorter, or replaced
    sizes: memoryview  # per file
    versions: memoryview  # per block

    def copy(self) -> "Entries":
        # A cut enters its size before its count, so the counts are read first.
        return Entries(shared.copy_of(self.cuts), shared.copy_of(self.sizes),
                       shared.copy_of(self.versions))


class Ledger:
    def __init__(self, tree: Tree) -> None:
        self._first = [0, *itertools.accumulate(len(file.blocks) for file in tree.files)]
        self.begun, self.done = (
            Entries(shared.numbers(len(tree.files)), shared.numbers(len(tree.files)),
                    shared.numbers(self._first[-1])) for _ in range(2))

    def _versions(self, entries: Entries, file: File) -> memoryview:
        return entries.versions[self._first[file.number]:self._first[file.number + 1]]

    @contextmanager
    def writing(self, file: File, start: int, end: int) -> Iterator[bytes]:
        """Yields the next version of a range, which starts on a block. If the write fails, both
        versions stay right."""
        begun, done = self._versions(self.begun, file), self._versions(self.done, file)
        blocks = blocks_of(start, end)
        for index in blocks:
            begun[index] += 1
        yield b"".join(content.block(file, index, begun[index]) for index in blocks)[:end - start]
        for index in blocks:
            done[index] = begun[index]
        self.done.sizes[file.number] = max(end, self.done.sizes[file.number])

    @contextmanager
    def cutting(self, file: File, size: int) -> Iterator[None]:
        self.begun.cuts[file.number] += 1
        self.done.sizes[file.number] = min(size, self.done.sizes[file.number])
        try:
            yield
        finally:
            self.done.cuts[file.number] += 1
        begun, done = self._versions(self.begun, file), self._versions(self.done, file)
        for index in file.blocks[len(blocks_of(0, size)):]:
            done[index] = begun[index] + 1  # no version is right until it is written again

    def wrong_bytes(self, file: File, offset: int, data: bytes, oldest: Entries, newest: Entries,
                    may_be_padded: bool = False) -> str | None:
        """Describes the first block with a byte that the file did not hold between two moments."""
        if data and offset + len(data) > file.capacity:
            return f"{file.path} has bytes up to {offset + len(data)}, past its greatest size"
        first, last = self._versions(oldest, file), self._versions(newest, file)
        for index in blocks_of(offset, offset + len(data)) if data else ():
            start = max(offset, index * BLOCK)
            piece = data[start - offset:(index + 1) * BLOCK - offset]
            blocks: Iterable[bytes] = (content.block(file, index, version)
                                       for version in range(first[index], last[index] + 1))
            if may_be_padded:
                blocks = itertools.chain(blocks, [content.HOLE])
            wrong = first_wrong_byte(piece, start % BLOCK, blocks)
            if wrong is not None:
                return (f"{file.path} at byte {start + wrong}: block {index} should have version "
                        f"{first[index]} to {last[index]}, but has {content.describe(piece)}")
        return None

    def false_end(self, file: File, end: int, oldest: Entries, newest: Entries) -> str | None:
        """Describes an end of file that comes before the size that the file had throughout."""
        size = oldest.sizes[file.number]
        if end >= size or newest.cuts[file.number] != oldest.cuts[file.number]:
            return None
        return f"{file.path} ends at byte {end}, but has {size} or more"


def first_wrong_byte(piece: bytes, start: int, blocks: Iterable[bytes]) -> int | None:
    candidates = []
    for block in blocks:
        if block.startswith(piece, start):
            return None
        candidates.append(block[start:])
    # A read that meets a write may be torn at any byte, as it may on the source.
    columns = enumerate(zip(piece, *candidates))
    return next((at for at, (byte, *right) in columns if byte not in right), None)
