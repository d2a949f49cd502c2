"""Serves an image as one FUSE file whose chosen bytes cannot be read.

Usage: failing_server.py FUSE_DESCRIPTOR IMAGE BAD HITS

BAD holds "START END DELAY" lines and may be replaced at any time. HITS gets a line for each
range that a read has failed at. The kernel's protocol is small enough to need no library.
"""

import errno
import os
import stat
import struct
import sys
import time

GETATTR, OPEN, READ, WRITE, STATFS, RELEASE, FSYNC, FLUSH, INIT = 3, 14, 15, 16, 17, 18, 20, 25, 26
FORGET, INTERRUPT, BATCH_FORGET = 2, 36, 42
HEADER = 40
LARGEST = 1 << 20
BIG_WRITES, MAX_PAGES = 1 << 5, 1 << 22
FOPEN_DIRECT_IO = 1


def read(image, bad_path, hits, offset, length):
    with open(bad_path) as lines:
        ranges = [tuple(map(int, line.split())) for line in lines]
    met = [(start, delay) for start, end, delay in ranges
           if start < offset + length and offset < end]
    if met:
        os.write(hits, "".join(f"{start}\n" for start, _ in met).encode())
        time.sleep(max(delay for _, delay in met) / 1000)
        raise OSError(errno.EIO, "a bad sector")
    return os.pread(image, length, offset)


def answer(operation, body, image, bad_path, hits):
    if operation == INIT:
        return struct.pack("4I2H2I2H32x", 7, 31, 0, BIG_WRITES | MAX_PAGES, 0, 0, LARGEST, 1,
                           LARGEST // 4096, 0)
    if operation == GETATTR:
        size = os.fstat(image).st_size
        return struct.pack("Q8x3Q36x2I20x", 3600, 1, size, size // 512, stat.S_IFREG | 0o600, 1)
    if operation == OPEN:
        return struct.pack("QI4x", 0, FOPEN_DIRECT_IO)
    if operation == READ:
        return read(image, bad_path, hits, *struct.unpack_from("8xQI", body))
    if operation == WRITE:
        [offset] = struct.unpack_from("8xQ", body)
        return struct.pack("I4x", os.pwrite(image, body[40:], offset))
    if operation == STATFS:
        return bytes(80)
    if operation in (RELEASE, FSYNC, FLUSH):
        return b""
    raise OSError(errno.ENOSYS, "not needed")


def serve(fuse, image, bad_path, hits):
    buffer = memoryview(bytearray(LARGEST + 4096))
    while True:
        try:
            request = buffer[:os.readv(fuse, [buffer])]
        except OSError:  # unmounted
            return
        operation, unique = struct.unpack_from("4xIQ", request)
        if operation in (FORGET, INTERRUPT, BATCH_FORGET):
            continue
        try:
            error, reply = 0, answer(operation, request[HEADER:], image, bad_path, hits)
        except OSError as failure:
            error, reply = failure.errno, b""
        os.writev(fuse, [struct.pack("IiQ", 16 + len(reply), -error, unique), reply])


if __name__ == "__main__":
    serve(int(sys.argv[1]), os.open(sys.argv[2], os.O_RDWR), sys.argv[3],
          os.open(sys.argv[4], os.O_WRONLY | os.O_APPEND))
