"""The daemon's memory under many readers and many files, and the mirror's own cached pages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import cache, cgroup, data, processes, stripes
from ..contenders import NATIVE, QUIETFS, SINK, dd, mirrors, worst
from ..data import Tree
from ..measure import Job, cold, compare, compare_jobs, preload, serving
from ..model import DAEMON, MIB, SECONDS, Sample, Settings, Table, Target, Workload

BUDGET_MIB = 64
BUDGET = f"memory={BUDGET_MIB}M"
READERS = 64

MIRROR_PEAK = "Mirror cached MiB, peak"
MIRROR_AFTER = "Mirror cached MiB, after close"

FEW_FILES = 100_000
MANY_FILES = 1_000_000
PER_FILE = "Daemon bytes/file"


def many_readers(settings: Settings) -> Table:
    # Twice the usual size, so that the first reader is still there when the last one starts.
    tree = data.large(settings, READERS, 2 * settings.size)
    return compare_jobs(settings, tree, mirrors(settings, Job(dd("128k", files=READERS)), BUDGET))


def mirror_pages(settings: Settings, tree: Tree, job: Job) -> Sample:
    """Opening a mirror's file to count its pages would drop them. So this reads the page cache
    that is charged to the run's cgroup, with everything else that the run needs cached outside."""
    for path in tree.files():
        stripes.extents_of(path)  # Caches the blocks that map the file.
    cache.drop(tree.files())
    preload(tree, job)
    with cgroup.required().child() as group, serving(settings, tree, job, group) as (root, _pid):
        idle = group.settled_page_cache()
        seen = [idle]
        seconds, _ = processes.run_together(job.readers(root), group,
                                            watch=lambda: seen.append(group.page_cache()))
        return {SECONDS: seconds, MIRROR_PEAK: (max(seen) - idle) / MIB,
                MIRROR_AFTER: (group.settled_page_cache() - idle) / MIB}


def window(name: str, title: str, streams: int, most_mib: int) -> Workload:
    def run(settings: Settings) -> Table:
        job = Job(lambda root: [["tar", "-C", root, "-cf", SINK, data.large_name(index)]
                                for index in range(streams)])
        return compare_jobs(settings, data.large(settings, streams),
                            mirrors(settings, job, BUDGET), mirror_pages)

    return Workload(name, f"the mirror's own cached pages under {title}, {BUDGET}", run,
                    (worst(MIRROR_PEAK, "mirror MiB cached, peak", most_mib),
                     worst(MIRROR_AFTER, "mirror MiB cached after close", 0)))


def walk_once(settings: Settings, tree: Tree, job: Job, files: int) -> Sample:
    sample = cold(settings, tree, job)
    return sample | ({PER_FILE: sample[DAEMON] * MIB / files} if DAEMON in sample else {})


def walk(settings: Settings) -> Table:
    job = Job(lambda root: [["find", root, "-size", "+0"]])
    jobs = {NATIVE: job}
    for name, mirror in mirrors(settings, job).items():
        jobs[name] = replace(mirror, daemon=["prlimit", "--nofile=256", *mirror.daemon])
    contenders: dict[str, Callable[[], Sample]] = {}
    for files in (FEW_FILES, MANY_FILES):
        tree = data.empty(settings, files)
        contenders |= {f"{name} {files:,}": partial(walk_once, settings, tree, each, files)
                       for name, each in jobs.items()}
    return compare(settings, contenders)


def time_per_file_growth(table: Table) -> float:
    growth = table.ratio(f"{QUIETFS} {MANY_FILES:,}", f"{QUIETFS} {FEW_FILES:,}", SECONDS)
    return growth * FEW_FILES / MANY_FILES


WORKLOADS = (
    Workload("readers", f"{READERS} readers at once, {BUDGET}", many_readers,
             (worst(DAEMON, "daemon MiB", BUDGET_MIB + 32),)),
    window("window", "one GNU tar", 1, 16),
    window("window-x16", "16 GNU tars at once", 16, BUDGET_MIB),
    Workload("walk", "find that stats every file, with 256 descriptors for the daemon", walk,
             (Target("daemon bytes per file", "at most", 200,
                     lambda table: table.median(f"{QUIETFS} {MANY_FILES:,}", PER_FILE)),
              Target("time per file, 1,000,000 / 100,000 files", "at most", 1.25,
                     time_per_file_growth))),
)
