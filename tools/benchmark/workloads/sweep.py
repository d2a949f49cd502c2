"""Read size against the number of readers, for quietfs and for synchronous direct reads."""

from functools import partial

from .. import data
from ..contenders import dd, mirrors
from ..data import Tree
from ..measure import Job, cold, compare
from ..model import MIB, SPEED, Sample, Settings, Table, Workload

READ_SIZES = ("128K", "512K", "1M", "2M", "4M")
READERS = (1, 2, 8)
ARRAY_BYTES = 64 * MIB


def across_readers(settings: Settings, runs: list[tuple[int, Tree, Job]]) -> Sample:
    return {f"{SPEED}, {readers} at once": cold(settings, tree, job)[SPEED]
            for readers, tree, job in runs}


def jobs_for(settings: Settings, readers: int) -> dict[str, Job]:
    job = Job(dd("128k", files=readers))
    jobs = {f"O_DIRECT {size}": Job(dd(size, "iflag=direct", files=readers)) for size in READ_SIZES}
    for size in READ_SIZES:
        jobs |= {f"{name} read_size={size}": mirror
                 for name, mirror in mirrors(settings, job, f"read_size={size}").items()}
    return jobs | mirrors(settings, job)


def run(size: int | None, settings: Settings) -> Table:
    rows: dict[str, list[tuple[int, Tree, Job]]] = {}
    for readers in READERS:
        tree = data.large(settings, readers, size)
        for name, job in jobs_for(settings, readers).items():
            rows.setdefault(name, []).append((readers, tree, job))
    return compare(settings, {name: partial(across_readers, settings, runs)
                              for name, runs in rows.items()})


WORKLOADS = (
    Workload("sweep", "read size against readers", partial(run, None)),
    Workload("raid-sweep", "read size against readers on the emulated md RAID0",
             partial(run, ARRAY_BYTES), in_guest=True),
)
