"""Files that have not changed for 10 seconds, which the mirror reads in its fastest ways."""

import random
import time

from support.cache import evict
from support.trees import KIB, MIB, regular_files

SETTLING_TIME = 10.2


class SettledStock:
    """Made once, at the start, so that the files age while other tests run."""

    def __init__(self, root, spares):
        rng = random.Random(0)
        self._shared = root / "shared"
        for name in ("a", "b", "c"):
            self._write_small_files(self._shared / "small" / name, rng, 150)
        (self._shared / "large").write_bytes(rng.randbytes(48 * MIB + 123))
        self._spares = [root / f"spare-{number}" for number in range(spares)]
        for spare in self._spares:
            self._write_small_files(spare / "small", rng, 24)
            (spare / "file").write_bytes(rng.randbytes(2 * MIB + 123))
        self._ready_at = time.time() + SETTLING_TIME

    @staticmethod
    def _write_small_files(directory, rng, count):
        """In an order that makes by name, by inode and as listed three different walks."""
        directory.mkdir(parents=True)
        for number in rng.sample(range(count), count):
            (directory / f"{number:03}").write_bytes(rng.randbytes(rng.randint(16 * KIB, 24 * KIB)))

    def _hand_over(self, directory):
        time.sleep(max(0, self._ready_at - time.time()))
        evict(*regular_files(directory))
        return directory

    def shared(self):
        return self._hand_over(self._shared)

    def take_spare(self):
        return self._hand_over(self._spares.pop())
