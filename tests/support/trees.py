"""Seeded random trees, and the comparison of two trees in every attribute."""

import errno
import hashlib
import os
import random
import stat
import struct
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20

AWKWARD_SIZES = (0, 1, 511, 4095, 4097, MIB + 1)
AWKWARD_NAMES = (b"with space", b"new\nline", b"-dash", b"back\\slash", b"\xff\xfe not utf-8",
                 "gr\u00fc\u00df \u65e5\u672c".encode(), b"%s%n", b"*?[", b"\x01\x7f", b"n" * 255)

# What only the same inode can have in common; a restored copy differs in these.
IDENTITY = ("inode", "ctime", "atime", "blocks", "directory_size", "extents")


def random_bytes(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_random(path, size, seed=0):
    """Writes a file of seeded bytes, and returns them."""
    data = random_bytes(size, seed)
    path.write_bytes(data)
    return data


def walk(directory):
    """Everything beneath a directory, as listed. It follows no symlink and hides no error."""
    for path in Path(directory).iterdir():
        yield path
        if stat.S_ISDIR(path.lstat().st_mode):
            yield from walk(path)


def regular_files(root):
    return sorted(path for path in walk(root) if stat.S_ISREG(path.lstat().st_mode))


def acl(user, permissions, group=0o5, other=0o5):
    """A system.posix_acl_* value that gives one named user `permissions`."""
    nobody = 0xFFFFFFFF
    entries = ((0x01, 0o7, nobody), (0x02, permissions, user), (0x04, group, nobody),
               (0x10, 0o7, nobody), (0x20, other, nobody))
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def make_random_tree(root, seed, entries=150):
    """Fills `root` with every kind of file, name and attribute; owners and devices need root."""
    rng = random.Random(seed)
    root.mkdir(exist_ok=True)
    directories, files, made = [root], [], []
    kinds = ["directory", "file", "sparse", "hard link", "symlink", "special"]
    plan = ["file"] * len(AWKWARD_SIZES) + kinds
    plan += rng.choices(kinds, weights=(3, 10, 1, 1, 2, 1), k=entries)
    for number, kind in enumerate(plan):
        name = AWKWARD_NAMES[number] if number < len(AWKWARD_NAMES) else _random_name(rng, number)
        path = rng.choice(directories) / os.fsdecode(name)
        if kind == "directory":
            path.mkdir()
            directories.append(path)
        elif kind == "file":
            size = AWKWARD_SIZES[number] if number < len(AWKWARD_SIZES) else _random_size(rng)
            path.write_bytes(rng.randbytes(size))
            files.append(path)
        elif kind == "sparse":
            _write_sparse(path, rng)
        elif kind == "hard link":
            os.link(rng.choice(files), path)
        elif kind == "symlink":
            path.symlink_to(rng.choice(("/nowhere", "..", "t" * 300, rng.choice(files).name)))
        else:
            _make_special(path, rng)
        made.append(path)
    for path in made:
        _decorate(path, rng)
    return root


def _random_name(rng, number):
    return bytes(rng.choices(b"abcXYZ019._- \xc3\xa9", k=rng.randint(1, 20))) + b"~%d" % number


def _random_size(rng):
    return int(2 ** rng.uniform(0, 19))


def _write_sparse(path, rng):
    with open(path, "wb") as file:
        # The size comes first: XFS preallocates for a growing file, and then reports as data
        # whatever part of that happens to be cached.
        size = file.truncate(rng.randrange(2 * MIB, 4 * MIB))
        for _ in range(rng.randint(0, 4)):
            length = rng.randint(1, 70 * KIB)
            file.seek(rng.choice((0, size - length, *rng.sample(range(size - length), 3))))
            file.write(rng.randbytes(length))


def _make_special(path, rng):
    kind = rng.choice((stat.S_IFIFO, stat.S_IFCHR, stat.S_IFBLK))
    if kind == stat.S_IFIFO or os.geteuid() != 0:
        os.mkfifo(path)
    else:  # majors 240 to 254 are for local use, and these minors belong to no driver
        os.mknod(path, kind | 0o600, os.makedev(240, rng.randrange(70000, 1 << 18)))


def _decorate(path, rng):
    mode = path.lstat().st_mode
    if os.geteuid() == 0 and rng.random() < 0.5:
        owner, group = rng.choices((0, 1, 1234, 65534, 3_000_000), k=2)
        os.chown(path, owner, group, follow_symlinks=False)
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        if rng.random() < 0.3:
            os.setxattr(path, f"user.key{rng.randrange(3)}", rng.randbytes(rng.choice((0, 9, 700))))
        path.chmod(rng.randrange(0o10000) | (0o700 if stat.S_ISDIR(mode) else 0o600))
        if rng.random() < 0.2:
            which = rng.choice(("access", "default")) if stat.S_ISDIR(mode) else "access"
            os.setxattr(path, f"system.posix_acl_{which}", acl(4321, rng.randrange(8)))
    times = tuple(rng.randrange(1_700_000_000 * 10**9) for _ in range(2))
    os.utime(path, ns=times, follow_symlinks=False)


def data_extents(fd):
    """The (start, end) of each run of data, by SEEK_DATA and SEEK_HOLE."""
    extents, offset = [], 0
    while True:
        try:
            start = os.lseek(fd, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return extents
        offset = os.lseek(fd, start, os.SEEK_HOLE)
        extents.append((start, offset))


def describe(path):
    """Everything that a backup could record of one file."""
    status = path.lstat()
    names = os.listxattr(path, follow_symlinks=False)
    facts = {
        "mode": oct(status.st_mode), "owner": (status.st_uid, status.st_gid),
        "mtime": status.st_mtime_ns, "ctime": status.st_ctime_ns, "atime": status.st_atime_ns,
        "inode": status.st_ino, "links": status.st_nlink, "blocks": status.st_blocks,
        "device": status.st_rdev,
        "directory_size" if stat.S_ISDIR(status.st_mode) else "size": status.st_size,
        "xattrs": {name: os.getxattr(path, name, follow_symlinks=False) for name in names},
    }
    if stat.S_ISLNK(status.st_mode):
        facts["target"] = os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        with open(path, "rb", buffering=0) as file:
            facts["content"] = hashlib.sha256(file.readall()).hexdigest()
            facts["extents"] = data_extents(file.fileno())
    return facts


def snapshot(root, ignore=()):
    """describe() of everything beneath `root`, by relative path, without the keys in `ignore`."""
    return {
        str(path.relative_to(root)): {k: v for k, v in describe(path).items() if k not in ignore}
        for path in walk(root)
    }


def assert_same_tree(expected, actual, ignore=("atime",)):
    """By default as strict as a mirror must be. For a restored copy, pass ignore=IDENTITY."""
    wanted, got = snapshot(expected, ignore), snapshot(actual, ignore)
    assert wanted, f"{expected} is empty, so the comparison says nothing"
    assert sorted(got) == sorted(wanted)
    for name, facts in wanted.items():
        assert got[name] == facts, name
