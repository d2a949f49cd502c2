"""What the sweep of faults works on: a small tree, and stores that can be put back as they were."""

import os
import shutil
import stat

from support.commands import run
from support.s3_storage import Stored
from support.trees import IDENTITY, KIB, acl, random_bytes, snapshot, walk

LONG_AGO = 1_600_000_000 * 10**9


class Sample:
    """One of each thing that takes a way of its own through the code."""

    def __init__(self, path):
        self.path = path
        (path / "folder").mkdir(parents=True)
        (path / "large").write_bytes(random_bytes(4099) * 270)
        (path / "empty").touch()
        for number in range(4):
            (path / f"folder/{number}").write_bytes(random_bytes(3000, number))
        with open(path / "sparse", "wb") as file:
            file.truncate(256 * KIB)
            os.pwrite(file.fileno(), random_bytes(8 * KIB), 64 * KIB)
        os.link(path / "folder/0", path / "hard link")
        (path / "symlink").symlink_to("large")
        os.mkfifo(path / "fifo")
        os.setxattr(path / "folder/1", "user.key", b"value")
        os.setxattr(path / "folder/2", "system.posix_acl_access", acl(4321, 4))
        self.make_old()
        self.facts = snapshot(path, IDENTITY)
        self.archive = run(*self.tar(path), text=False).stdout
        self.make_old()
        with open(path / "large", "rb") as file:  # the others are copied from the cache
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @staticmethod
    def tar(path):
        """A command whose output is the same for equal trees."""
        return ("tar", "-C", path, "-cb120", "--format=posix", "--sort=name", "--xattrs", "--acls",
                "--pax-option=exthdr.name=%d/%f,delete=atime,delete=ctime", ".")

    def make_old(self):
        self._paths = [self.path, *walk(self.path)]
        for path in self._paths:
            os.utime(path, ns=(LONG_AGO, LONG_AGO), follow_symlinks=False)

    def assert_untouched(self):
        """Without a clone of the mount, nothing can keep a symlink's access time."""
        moved = [path for path in self._paths if not stat.S_ISLNK((status := path.lstat()).st_mode)
                 and (status.st_atime_ns, status.st_mtime_ns) != (LONG_AGO, LONG_AGO)]
        if moved:
            self.make_old()
        assert not moved, f"times moved in the source: {moved}"

    def differences(self, copy):
        """The paths that a restored copy lacks, or has otherwise."""
        found = snapshot(copy, IDENTITY)
        return sorted(name for name in {*found, *self.facts}
                      if found.get(name) != self.facts.get(name))


class Store:
    env = None

    def run(self, *words, **arguments):
        return run(self.program, *words, env=self.env, **arguments)

    def run_with(self, injection, *words, **arguments):
        return injection.run(self.program, *words, env=self.env, **arguments)


class DirectoryStore(Store):
    def __init__(self, program, path):
        self.program, self.address = program, path

    def objects(self):
        files = (path for path in self.address.rglob("*") if path.is_file())
        return {str(path.relative_to(self.address)): path.read_bytes() for path in files}

    def set_objects(self, objects):
        shutil.rmtree(self.address, ignore_errors=True)
        for key, data in objects.items():
            (self.address / key).parent.mkdir(parents=True, exist_ok=True)
            (self.address / key).write_bytes(data)


class ScriptedStore(Store):
    def __init__(self, program, bucket):
        self.program, self.address, self.env = program, f"s3://{bucket.name}", bucket.env()
        self._server = bucket.server

    def objects(self):
        return {key: item.data for key, item in self._server.storage.objects.items()}

    def set_objects(self, objects):
        self._server.requests.clear()
        self._server.storage.uploads.clear()
        self._server.storage.objects = {
            key: Stored(data, {}, self._server.now()) for key, data in objects.items()}
