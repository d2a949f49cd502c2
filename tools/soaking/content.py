"""What the files hold. A block's bytes follow from its file, its place and its version, and begin
by naming all three, so that a stale or misplaced block tells where it came from."""

import random
import re

from benchmark.model import MIB

from .tree import BLOCK, File, Kind

HOLE = bytes(BLOCK)
LABEL = re.compile(rb"<file (\d+) block (\d+) version (\d+)>")


def make_filling() -> bytes:
    """Half compressible, and without a zero, so that invented zeros are always wrong."""
    rng = random.Random(0)
    words = (rng.randbytes(rng.randrange(16, 80)) * 2 for _ in range(MIB // 80))
    return b"".join(words).replace(b"\0", b"\1")


FILLING = make_filling()


def block(file: File, index: int, version: int) -> bytes:
    if file.kind is Kind.SPARSE and (version + index // 16) % 2:
        return HOLE
    label = b"<file %d block %d version %d>" % (file.number, index, version)
    start = hash((file.number, index, version)) % MIB
    return label + FILLING[start:start + BLOCK - len(label)]


def describe(data: bytes) -> str:
    if not any(data):
        return "zeros"
    label = LABEL.search(data)
    return label[0].decode() if label else f"bytes that begin {data[:16].hex()}"
