"""Namespaces for a soak. Its processes, mounts, loop devices and ports end with them, however the
soak ends, and nothing in them can signal another process or reach another machine."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
from collections.abc import Callable
from contextlib import suppress

from . import kernel
from .processes import fork

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def wait_for(child: int) -> int:
    """Passes on requests to stop, and reaps orphans meanwhile."""
    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in STOP_SIGNALS:
        signal.signal(number, pass_on)
    while True:
        pid, status = os.wait()
        if pid == child:
            return abs(os.waitstatus_to_exitcode(status))


def be_init(function: Callable[[], int]) -> int:
    kernel.call("prctl", kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    kernel.call("unshare", kernel.CLONE_NEWNS | kernel.CLONE_NEWNET)
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    subprocess.run(["mount", "-t", "proc", "proc", "/proc"], check=True)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return wait_for(fork(function))


def run_guarded(function: Callable[[], int]) -> int:
    """Calls the function in a child, to which even a SIGKILL of ours is only a request to stop."""
    def guarded() -> int:
        kernel.call("prctl", kernel.PR_SET_PDEATHSIG, signal.SIGTERM)
        return function()

    return wait_for(fork(guarded))


def run_inside(function: Callable[[], int]) -> int:
    """Returns the function's exit code. The caller can start no process afterwards."""
    kernel.call("unshare", kernel.CLONE_NEWPID)
    return wait_for(fork(lambda: be_init(function)))
