"""One run of one contender on a cold tree, and the interleaved rounds that compare several."""

import resource
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import cache, cgroup, processes
from .cgroup import Cgroup
from .data import Tree
from .model import (CACHED, CPU, DAEMON, GIB, MIB, PEAK, READ, SECONDS, SLAB, SPEED, Failed, Sample,
                    Settings, Table, Unavailable)
from .processes import Command

BLOCK_BYTES = 512

# Given the directory to read, the commands that read it at once.
Readers = Callable[[Path], Sequence[Command]]


@dataclass(frozen=True)
class Job:
    readers: Readers
    daemon: Command = ()  # mirrors the tree for the readers; source and mountpoint are appended
    limit: int | None = None  # of the run's memory cgroup
    ok_exit: Collection[int] = (0,)
    own_seconds: Callable[[str], float] | None = None  # reads the time from the readers' output
    meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext  # beside the readers


@contextmanager
def accounted(limit: int | None = None, parent: Cgroup | None = None) -> Iterator[Cgroup | None]:
    """The cgroup for one run. A run that needs no limit does without where there are none."""
    parent = parent or (cgroup.own() if limit is None else cgroup.required())
    if parent is None:
        yield None
        return
    with parent.child(limit) as group:
        try:
            yield group
        except Failed:
            if limit is not None and group.ran_out_of_memory():
                raise Unavailable(f"killed for lack of memory in {limit // MIB} MiB") from None
            raise


@contextmanager
def serving(settings: Settings, tree: Tree, job: Job,
            group: Cgroup | None) -> Iterator[tuple[Path, int | None]]:
    """Yields the directory that the job reads, and the process id of its daemon."""
    if not job.daemon:
        yield tree.root, None
        return
    mountpoint = settings.scratch / "mirror"
    mountpoint.mkdir(exist_ok=True)
    with processes.mounted([*job.daemon, tree.root, mountpoint], mountpoint, group) as pid:
        yield mountpoint, pid


def preload(tree: Tree, job: Job) -> None:
    processes.preload(job.readers(tree.root)[0])
    if job.daemon:
        processes.preload(job.daemon)


def memory_figures(group: Cgroup | None, daemon: int | None) -> Sample:
    figures = {
        PEAK: group.peak() if group else None,
        DAEMON: processes.peak_resident(daemon) if daemon else None,
        SLAB: group.slab() if group else None,
    }
    return {column: value / MIB for column, value in figures.items() if value is not None}


def left_cached(tree: Tree) -> Sample:
    return {CACHED: cache.cached_bytes(tree.files()) / MIB} if tree.size else {}


def run(settings: Settings, tree: Tree, job: Job, parent: Cgroup | None = None,
        census: Callable[[Tree], Sample] = left_cached) -> Sample:
    """Runs the job on the cache as it is. CPU time and bytes read cover the readers and the
    daemon's whole life; wall time covers the readers. The picklable `census` sees the cache as
    the job left it, which is gone when this returns."""
    preload(tree, job)
    with accounted(job.limit, parent) as group, job.meanwhile():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with serving(settings, tree, job, group) as (root, daemon):
            seconds, output = processes.run_together(job.readers(root), group, job.ok_exit)
            memory = memory_figures(group, daemon)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)

        sample = {SECONDS: job.own_seconds(output) if job.own_seconds else seconds}
        if tree.size:
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            sample |= {SPEED: tree.size / MIB / sample[SECONDS], CPU: cpu * GIB / tree.size}
        sample |= memory | {READ: (after.ru_inblock - before.ru_inblock) * BLOCK_BYTES / MIB}
        return sample | cgroup.call_in(group, partial(census, tree))


def drop_tree(tree: Tree) -> None:
    cache.drop(tree.files())


def chill(tree: Tree) -> None:
    """Takes the tree out of the cache: its data, and with cgroups its metadata too."""
    cache.sync_file_system(tree.root)
    if tree.size:
        cgroup.without_trace(partial(drop_tree, tree))


def cold(settings: Settings, tree: Tree, job: Job) -> Sample:
    chill(tree)
    return run(settings, tree, job)


def compare(settings: Settings, contenders: Mapping[str, Callable[[], Sample]]) -> Table:
    """Runs each contender once a round. Each round starts one contender further on."""
    names = [name for name in contenders
             if not settings.only or name.startswith(settings.only)]
    table = Table({name: [] for name in names})
    for round_number in range(settings.rounds):
        first = (settings.earlier_rounds + round_number) % max(len(names), 1)
        for name in names[first:] + names[:first]:
            if name in table.left_out:
                continue
            try:
                table.samples[name].append(contenders[name]())
            except Unavailable as reason:
                table.left_out[name] = str(reason)
                del table.samples[name]
        print(f"  round {round_number + 1} of {settings.rounds}", file=sys.stderr)
    return table


def compare_jobs(settings: Settings, tree: Tree, jobs: Mapping[str, Job],
                 method: Callable[[Settings, Tree, Job], Sample] = cold) -> Table:
    return compare(settings, {name: partial(method, settings, tree, job)
                              for name, job in jobs.items()})
