"""One reader on the emulated md RAID0: does it keep every member busy, in whole stripes?"""

import os
from functools import partial
from pathlib import Path

from .. import data, stripes
from ..contenders import DIRECT, NATIVE, QUIETFS, against, dd, mirrors, worst
from ..data import Tree
from ..measure import Job, cold, compare_jobs
from ..model import KIB, MIB, SECONDS, SPEED, Sample, Settings, Table, Target, Workload

FILE_SIZE = 96 * MIB
# The file starts this far into a stripe, so that alignment in the file is not enough.
SKEW = 640 * KIB
IMBALANCE = "Members differ %"
ALIGNED = "Whole stripes %"
SECTORS_READ = 2  # the field of /sys/block/*/stat


def array_under(path: Path) -> Path:
    device = path.stat().st_dev
    return Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")


def sectors_read(array: Path) -> list[int]:
    return [int(stat.read_text().split()[SECTORS_READ])
            for stat in sorted(array.glob("slaves/*/stat"))]


def write_skewed(root: Path) -> None:
    data.write_large(1, FILE_SIZE + SKEW, root)
    stripes.cut_head(root / data.large_name(0), SKEW)


def observed(settings: Settings, tree: Tree, job: Job) -> Sample:
    array = array_under(tree.root)
    file = tree.root / data.large_name(0)
    before = sectors_read(array)
    with stripes.traced_reads(file) as reads:
        sample = cold(settings, tree, job)
    shares = [after - earlier for after, earlier in zip(sectors_read(array), before)]

    figures = {SECONDS: sample[SECONDS], SPEED: sample[SPEED],
               IMBALANCE: 100 * (max(shares) / min(shares) - 1)}
    stripe = int((array / "queue/optimal_io_size").read_text())
    aligned = stripes.aligned_share(file, reads, stripe)
    return figures if aligned is None else figures | {ALIGNED: 100 * aligned}


def run(block: str, settings: Settings) -> Table:
    job = Job(dd(block))
    jobs = {NATIVE: job, DIRECT: Job(dd("128k", "iflag=direct")), **mirrors(settings, job)}
    return compare_jobs(settings, data.tree(settings, "skewed", write_skewed), jobs, observed)


TARGETS = (
    against(DIRECT, SPEED, "speed", "at least", 3.5),
    worst(IMBALANCE, "% between the most and least read member", 10),
    Target("% of steady reads that are whole stripes", "at least", 100,
           lambda table: min(table.values(QUIETFS, ALIGNED))),
)

WORKLOADS = tuple(
    Workload(f"raid-{block}", f"dd bs={block} on the emulated md RAID0", partial(run, block),
             TARGETS, in_guest=True)
    for block in ("128k", "10k")
)
