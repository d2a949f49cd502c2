"""Runs a workload inside tools/md-guest, and carries its table out over the serial port."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

from .model import Failed, Settings, Table, Unavailable, Workload
from .processes import Command

INSIDE_FLAG = "--inside-guest"
ARRAY_MOUNTPOINT = "/run/dat"
MARKER = "table: "
SECONDS_PER_ROUND = 600


def hand_back(table: Table) -> None:
    print(MARKER + json.dumps(asdict(table)), flush=True)


def run(tools: Path, workload: Workload, settings: Settings) -> Table:
    command: Command = [
        "env", f"GUEST_S={SECONDS_PER_ROUND * settings.rounds}", tools / "md-guest",
        tools / "bench", INSIDE_FLAG, workload.name, f"--dir={ARRAY_MOUNTPOINT}",
        f"--bin={settings.programs}", f"--rounds={settings.rounds}",
        f"--only={','.join(settings.only)}", *(f"-o{option}" for option in settings.options),
        *(f"--variant={variant}" for variant in settings.variants),
    ]
    guest = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
    if not guest.stdout:
        raise Unavailable("the emulated machine did not start")
    for line in guest.stdout.splitlines():
        if line.startswith(MARKER):
            return Table(**json.loads(line.removeprefix(MARKER)))
    raise Failed(f"{workload.name} failed in the emulated machine:\n{guest.stdout}")
