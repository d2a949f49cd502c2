"""The ways in which programs read a file. Each reader yields its pieces, from start to end."""

import itertools
import mmap
import os
import subprocess
from contextlib import contextmanager

from support.cache import opened
from support.commands import PATIENCE, run, started
from support.trees import KIB


def by_read(fd, size=128 * KIB):
    while piece := os.read(fd, size):
        yield piece


def by_small_read(fd):
    return by_read(fd, 10 * KIB)


def _through_pipe(move):
    outlet, inlet = os.pipe()
    try:
        while length := move(inlet):
            yield os.read(outlet, length)
    finally:
        os.close(outlet)
        os.close(inlet)


def by_splice(fd):
    return _through_pipe(lambda pipe: os.splice(fd, pipe, 64 * KIB))


def by_sendfile(fd):
    return _through_pipe(lambda pipe: os.sendfile(pipe, fd, None, 64 * KIB))


def by_mmap(fd):
    """The kernel copies the pages out, so one that fails is an error here and not a SIGBUS."""
    size = os.fstat(fd).st_size
    if size == 0:
        return
    with mmap.mmap(fd, size, mmap.MAP_PRIVATE, mmap.PROT_READ) as mapping:
        offsets = itertools.count(0, 64 * KIB)

        def write_next(pipe):
            with memoryview(mapping) as view, view[next(offsets):][:64 * KIB] as piece:
                return os.write(pipe, piece)

        yield from _through_pipe(write_next)


def by_direct_read(fd):
    with opened(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_DIRECT) as direct:
        with mmap.mmap(-1, 256 * KIB) as aligned:
            while length := os.readv(direct, [aligned]):
                yield aligned[:length]


READERS = (by_read, by_small_read, by_splice, by_sendfile, by_mmap, by_direct_read)


def read_file(path, reader=by_read):
    with opened(path) as fd:
        return b"".join(reader(fd))


def read_exactly(fd, length, size=128 * KIB):
    """The next `length` bytes, in reads of `size`."""
    pieces = []
    while length:
        pieces.append(os.read(fd, min(size, length)))
        assert pieces[-1], "the file ended early"
        length -= len(pieces[-1])
    return b"".join(pieces)


def overwrite(path, offset, data):
    with opened(path, os.O_WRONLY) as fd:
        os.pwrite(fd, data, offset)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


class StalledTar:
    """GNU tar in the middle of its work, held there by a pipe that nobody empties."""

    def __init__(self, process):
        self.process = process
        self.archive = b""

    def advance(self, length):
        self.archive += read_exactly(self.process.stdout.fileno(), length)

    def finish(self):
        """Returns its exit status and its messages."""
        rest, messages = self.process.communicate(timeout=PATIENCE)
        self.archive += rest
        return self.process.returncode, messages.decode(errors="replace")


@contextmanager
def stalled_tar(directory, *names):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started("tar", "-C", directory, "-cf", "-", *names, **pipes) as process:
        tar = StalledTar(process)
        tar.advance(200 * KIB)
        yield tar


def tar_of(directory, *options, prefix=()):
    """GNU tar's archive of a directory. It must exit 0 and say nothing."""
    result = run(*prefix, "tar", *options, "-C", directory, "-cf", "-", ".", text=False)
    assert result.stderr == b""
    return result.stdout
