"""What an incremental backup stores, and how long it takes, when few pages have changed."""

import itertools
import os
import random
import tempfile
from bisect import bisect_right
from functools import partial
from pathlib import Path

from .. import compressible, data, measure, processes
from ..data import Tree
from ..measure import Job
from ..model import CPU, KIB, MIB, READ, SECONDS, STORED, Sample, Settings, Table, Target, Workload
from ..processes import Command

PAGE = 8 * KIB
CHANGED_SHARE = 0.01
BYTES_CHANGED = 8
KINDS = {"full": 0, "incremental": 1, "sixth incremental": 6}  # and their places in the chain
TREES = {"pgbench": partial(compressible.pgbench, label="changing-pgbench"),
         "random bytes": partial(data.large, count=8, label="changing")}


def change_pages(tree: Tree, seed: int) -> None:
    """Overwrites a few bytes in pages drawn from the whole tree, which compress as they did."""
    sizes = data.sizes_under(tree.root)
    files = list(sizes)
    firsts = [0, *itertools.accumulate(size // PAGE for size in sizes.values())]
    chance = random.Random(seed)
    for page in chance.sample(range(firsts[-1]), round(firsts[-1] * CHANGED_SHARE)):
        index = bisect_right(firsts, page) - 1
        with files[index].open("r+b", buffering=0) as file:
            file.seek((page - firsts[index]) * PAGE + chance.randrange(PAGE - BYTES_CHANGED))
            file.write(os.urandom(BYTES_CHANGED))


def push(settings: Settings, root: Path, store: Path, *flags: str) -> Command:
    return [processes.find_program(settings.programs / "quietfs-s3"), "push", "--quiet", *flags,
            *(word for option in settings.options for word in ("-o", option)), root, store]


def stored_bytes(store: Path) -> int:
    return sum(data.sizes_under(store).values())


def push_after(settings: Settings, tree: Tree, ancestors: int) -> Sample:
    with tempfile.TemporaryDirectory(dir=settings.scratch) as folder:
        store = Path(folder)
        for place in range(ancestors):
            processes.run_together([push(settings, tree.root, store, "--incremental")], None)
            change_pages(tree, place)
        before = stored_bytes(store)
        measure.chill(Tree(store, before))
        flags = ["--incremental"] if ancestors else []
        job = Job(lambda root: [push(settings, root, store, *flags)])
        sample = measure.cold(settings, tree, job)
        return ({column: sample[column] for column in (SECONDS, CPU, READ)}
                | {STORED: (stored_bytes(store) - before) / MIB})


def chains(settings: Settings) -> Table:
    trees = {name: make(settings, settled=False) for name, make in TREES.items()}
    return measure.compare(settings, {
        f"{name}: {kind}": partial(push_after, settings, tree, ancestors)
        for name, tree in trees.items() for kind, ancestors in KINDS.items()})


def against_full(tree: str, column: str, what: str, bound: float) -> Target:
    return Target(f"{tree}: {what} / full", "at most", bound,
                  lambda table: table.ratio(f"{tree}: incremental", f"{tree}: full", column))


WORKLOADS = (
    Workload("incremental", "push --incremental after 1% of the pages have changed", chains,
             tuple(against_full(tree, *figure) for tree in TREES
                   for figure in ((STORED, "bytes stored", 0.02), (SECONDS, "time", 1)))),
)
