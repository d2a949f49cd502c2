"""Programs from conda-forge, installed once into the user's cache if micromamba is there."""

import fcntl
import os
import shutil
from pathlib import Path

from support.commands import run

INSTALL_TIMEOUT = 150


def conda_program(package, name, for_others=False):
    """The path of the package's program `name`, or None. Other users may not enter root's home."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = (Path("/var/cache") if for_others and os.geteuid() == 0 else own) / "quietfs-tests"
    program = cache / package / "bin" / name
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists() and shutil.which("micromamba"):
            run("micromamba", "create", "--yes", "--prefix", cache / package, "--override-channels",
                "--channel", "conda-forge", package, status=None, timeout=INSTALL_TIMEOUT)
    return program if program.exists() else None
