"""Generated trees that compress as real ones do: a pgbench cluster, and small text files."""

import os
import random
import shutil
import string
import subprocess
import tempfile
from functools import partial
from glob import glob
from pathlib import Path

from . import data
from .model import KIB, MIB, Settings, Unavailable

BYTES_PER_SCALE = 15 * MIB
VOCABULARY = 5000
CORPUS_WORDS = 2_000_000


def postgres_programs() -> Path:
    initdb = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        raise Unavailable("PostgreSQL is not installed: tools/bench --setup")
    return Path(initdb).resolve().parent


def write_cluster(programs: Path, scale: int, root: Path) -> None:
    """PostgreSQL refuses root, and no other user may be able to reach `root`: so it is moved in."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="quietfs-pgbench-", dir="/var/tmp") as folder:
        def run(program: str, *arguments: str) -> None:
            subprocess.run([programs / program, *arguments], user=user, cwd=folder, check=True,
                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                           env={"PGDATA": f"{folder}/data", "PGHOST": folder})

        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync")
        run("pg_ctl", "start", "-o", f"-k {folder} -c listen_addresses= -c fsync=off "
            "-c wal_level=minimal -c max_wal_senders=0")
        try:
            run("pgbench", "-i", "-I", "dtGvp", "-s", str(scale), "postgres")
        finally:
            run("pg_ctl", "stop")
        for path in Path(folder, "data").iterdir():
            shutil.move(path, root)


def pgbench(settings: Settings) -> data.Tree:
    """A stopped cluster of about --size bytes."""
    scale = settings.size // BYTES_PER_SCALE
    return data.tree(settings, f"pgbench-{scale}",
                     partial(write_cluster, postgres_programs(), scale), room=2 * settings.size)


def write_text(count: int, mean_size: int, root: Path) -> None:
    """Made-up words, as unevenly frequent as real ones."""
    chance = random.Random(count)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 10)))
             for _ in range(VOCABULARY)]
    weights = [1 / rank for rank in range(1, VOCABULARY + 1)]
    corpus = " ".join(chance.choices(words, weights, k=CORPUS_WORDS)).encode()
    for index in range(count):
        folder = root / f"{index // data.FILES_PER_DIRECTORY:04}"
        folder.mkdir(exist_ok=True)
        size = chance.randint(mean_size // 10, 2 * mean_size - mean_size // 10)
        start = chance.randrange(len(corpus) - size)
        (folder / f"{chance.getrandbits(64):016x}").write_bytes(corpus[start:start + size])


def text(settings: Settings) -> data.Tree:
    """Files of about 8 KiB."""
    count = data.SMALL_FILES
    return data.tree(settings, f"text-{count}", partial(write_text, count, 8 * KIB),
                     room=count * 12 * KIB)
