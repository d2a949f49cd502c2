"""The command line of tools/soak, and its report."""

import argparse
import os
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmark import cgroup, minio
from benchmark.model import MIB, Failed, Unavailable
from benchmark.processes import plain_errors

from . import builds, sandbox, server, volumes
from .board import Count, Finding
from .supervisor import Supervisor
from .world import Settings, World

DESCRIPTION = """\
Runs readers, a writer and backups on file systems of its own, kills and starves them at random,
and checks every byte. It needs root, and MinIO on PATH. It exits 1 if it found anything."""

SECONDS = {"s": 1, "m": 60, "h": 3600}
SHORTEST = 5


def time_argument(text: str) -> int:
    match = re.fullmatch(r"(\d+)([smh])", text)
    if not match or int(match[1]) * SECONDS[match[2]] < SHORTEST:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time from {SHORTEST}s up, such as 30m")
    return int(match[1]) * SECONDS[match[2]]


def count_argument(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1000:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 to 1000")
    return int(text)


def directory_argument(text: str) -> Path:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a directory")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/soak", description=DESCRIPTION)
    add = parser.add_argument
    add("--time", type=time_argument, default="30m", help="in s, m or h (default: 30m)")
    add("--seed", type=int, default=random.randrange(10 ** 6), help="default: a new one")
    add("--readers", type=count_argument, default=64, metavar="N", help="default: 64")
    add("--patience", type=time_argument, default="2m", metavar="TIME",
        help="without progress, before it is a hang (default: 2m)")
    add("--findings", type=count_argument, default=20, metavar="N",
        help="stop after so many (default: 20)")
    add("--dir", type=directory_argument, default="/var/tmp",
        help="where to keep up to 3 GiB meanwhile (default: /var/tmp)")
    programs = parser.add_mutually_exclusive_group()
    programs.add_argument("--sanitize", choices=builds.SANITIZERS,
                          help="build with clang and this sanitizer")
    programs.add_argument("--bin", type=directory_argument,
                          help="the programs to test (default: build them in build/bin)")
    return parser.parse_args()


def check_machine() -> None:
    if os.geteuid() != 0:
        raise Unavailable("it needs root, for loop devices, namespaces and cgroups")
    minio.conda_program("minio", "minio-server")
    for program in ("tar", *(mkfs[0] for mkfs in volumes.MKFS.values())):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed; tools/test installs it")


def print_report(supervisor: Supervisor, seconds: float) -> None:
    board = supervisor.board
    findings = board.findings()
    print(f"\nAfter {seconds:.0f} s with seed {supervisor.settings.seed}:")
    for count in Count:
        total = board.total(count)
        amount = f"{total / MIB:,.0f} MiB" if count.name.endswith("BYTES") else f"{total:,}"
        print(f"  {count.value:46}{amount:>14}")
    print(f"\nThe steady daemon at rest:\n  {'Second':>8}{'MiB':>8}{'Descriptors':>14}")
    for usage in supervisor.usages.all():
        print(f"  {usage.second:8}{usage.memory / MIB:8.1f}{usage.descriptors:14}")
    print("\nFindings:")
    for finding in Finding:
        print(f"  {finding.value:46}{sum(text.startswith(finding.name) for text in findings):14}")


def soak(settings: Settings, scratch: Path, group: cgroup.Cgroup) -> int:
    os.chdir(scratch)
    variables = {**server.environment(), **builds.sanitizer_environment(scratch)}
    print(f"Soaking for {settings.seconds:g} s with seed {settings.seed}, in {scratch} and "
          f"{group.path}", flush=True)
    supervisor = Supervisor(World(settings, scratch, group))
    began = time.monotonic()
    with minio.only_for_clients(variables):
        supervisor.run()
    print_report(supervisor, time.monotonic() - began)
    if supervisor.is_interrupted:
        print("tools/soak: interrupted", file=sys.stderr)
    return 1 if supervisor.is_interrupted or supervisor.board.findings() else 0


def soak_and_clean_up(settings: Settings, directory: Path, home: cgroup.Cgroup) -> int:
    with (tempfile.TemporaryDirectory(prefix="quietfs-soak-", dir=directory) as scratch,
          home.child() as group):
        try:
            return sandbox.run_inside(lambda: soak(settings, Path(scratch), group))
        finally:
            for leftover in filter(Path.is_dir, list(group.path.iterdir())):
                cgroup.Cgroup(leftover).remove()


def main() -> int:
    arguments = parse_arguments()
    try:
        check_machine()
        home = cgroup.required()
    except Unavailable as reason:
        raise Failed(reason) from None
    programs = arguments.bin or builds.build(arguments.sanitize)
    for name in builds.PROGRAMS:
        if not (programs / name).is_file():
            raise Failed(f"there is no {programs / name}")
    settings = Settings(programs, builds.is_sanitized(programs), arguments.time, arguments.seed,
                        arguments.readers, arguments.patience, arguments.findings)
    return sandbox.run_guarded(lambda: soak_and_clean_up(settings, arguments.dir, home))


if __name__ == "__main__":
    with plain_errors("tools/soak"):
        sys.exit(main())
