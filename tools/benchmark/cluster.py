"""A PostgreSQL cluster of the benchmark's own, which listens only on a private socket."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from . import processes
from .cgroup import Cgroup
from .model import MIB, Failed, Unavailable
from .processes import Command

ROLE = "postgres"
PORT = 5432  # only names the socket
START_SECONDS = 60
ACCOUNTS_PER_SCALE = 100_000
BYTES_PER_SCALE = 15 * MIB
# PostgreSQL refuses to run as root.
STAND_IN = "nobody"
WHILE_LOADING = {"fsync": "off", "wal_level": "minimal", "max_wal_senders": "0"}


def find_programs() -> Path:
    initdb = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        raise Unavailable("PostgreSQL is not installed: tools/bench --setup")
    return Path(initdb).resolve().parent


def without_settings(*command: str | Path) -> Command:
    """The environment's PGHOSTADDR or PGBACKREST_REPO1_PATH would lead to the user's own data."""
    return ["env", "--chdir=/", *(f"--unset={name}" for name in os.environ if name[:2] == "PG"),
            *command]


def as_owner(*command: str | Path) -> Command:
    if os.geteuid() != 0:
        return without_settings(*command)
    user = pwd.getpwnam(STAND_IN)
    return without_settings("setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}",
                            "--clear-groups", *command)


def hand_over(folder: Path) -> None:
    """Gives a directory to the user that runs the server."""
    if os.geteuid() == 0:
        shutil.chown(folder, STAND_IN)
    if subprocess.run(as_owner("test", "-w", folder)).returncode != 0:
        raise Unavailable(f"the user {STAND_IN} cannot reach {folder}: use another --dir")


@contextmanager
def owned_folder(parent: Path | str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="quietfs-bench-", dir=parent) as folder:
        hand_over(Path(folder))
        yield Path(folder)


def run(command: Command) -> str:
    return processes.run_together([command], None)[1]


@dataclass(frozen=True)
class Server:
    directory: Path
    sockets: Path
    pid: int

    @property
    def conninfo(self) -> str:
        return f"host={self.sockets} port={PORT} user={ROLE} dbname=postgres"

    def client(self, program: str, *arguments: str | Path) -> Command:
        return without_settings(find_programs() / program, *arguments)

    def is_ready(self) -> bool:
        return subprocess.run(self.client("pg_isready", "-qd", self.conninfo)).returncode == 0

    def sql(self, *statements: str) -> str:
        return run(self.client("psql", "-XAtq", "-vON_ERROR_STOP=1", "-d", self.conninfo,
                               *(f"--command={statement}" for statement in statements)))

    def load_pgbench(self, scale: int) -> None:
        run(self.client("pgbench", "-i", "-I", "dtGvp", "-s", str(scale), self.conninfo))

    def files_of(self, table: str) -> list[Path]:
        first = self.directory / self.sql(f"SELECT pg_relation_filepath('{table}')")
        return [first, *first.parent.glob(f"{first.name}.*")]

    def ended_cpu_seconds(self) -> float:
        """Of the sessions and archive commands that have ended."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        ticks = 0
        for pid in (self.pid, *children):
            with suppress(FileNotFoundError, ProcessLookupError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                ticks += int(fields[13]) + int(fields[14])
        return ticks / os.sysconf("SC_CLK_TCK")


def create(directory: Path, *options: str) -> None:
    hand_over(directory)
    run(as_owner(find_programs() / "initdb", "--no-sync", "--auth=trust", f"--username={ROLE}",
                 *options, directory))


@contextmanager
def running(directory: Path, settings: Mapping[str, str],
            group: Cgroup | None = None) -> Iterator[Server]:
    # A socket's path has room for about a hundred bytes, so it cannot be under --dir.
    with owned_folder("/tmp") as sockets, tempfile.TemporaryFile() as log:
        private = [f"--unix_socket_directories={sockets}", f"--port={PORT}", "--listen_addresses="]
        command = as_owner(find_programs() / "postgres", "-D", directory,
                           *(f"--{name}={value}" for name, value in settings.items()), *private)
        with processes.started(command, group, log, log) as process:
            server = Server(directory, sockets, process.pid)
            try:
                deadline = time.monotonic() + START_SECONDS
                while not server.is_ready():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise Failed(f"PostgreSQL did not start: {processes.text_of(log)[-1000:]}")
                    time.sleep(0.05)
                yield server
            finally:
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(START_SECONDS)
