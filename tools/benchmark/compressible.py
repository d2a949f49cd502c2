"""Generated trees that compress as real ones do: a pgbench cluster, and small text files."""

import random
import shutil
import string
from functools import partial
from pathlib import Path

from . import cluster, data
from .model import KIB, Settings

VOCABULARY = 5000
CORPUS_WORDS = 2_000_000


def write_cluster(scale: int, root: Path) -> None:
    """The server's user may be unable to reach `root`, so the files are moved in."""
    with cluster.owned_folder("/var/tmp") as folder:
        cluster.create(folder)
        with cluster.running(folder, cluster.WHILE_LOADING) as server:
            server.load_pgbench(scale)
        for path in folder.iterdir():
            shutil.move(path, root)


def pgbench(settings: Settings, label: str = "pgbench", settled: bool = True) -> data.Tree:
    """A stopped cluster of about --size bytes."""
    scale = settings.size // cluster.BYTES_PER_SCALE
    return data.tree(settings, f"{label}-{scale}", partial(write_cluster, scale),
                     room=2 * settings.size, settled=settled)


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
