"""What /proc says of a process, and prefixes that start a command in a stricter world."""

import os
import pwd
import sys
from contextlib import suppress
from pathlib import Path

from support.commands import run
from support.needs import require, require_programs, require_root

# Accounts that every distribution has; fusermount3 refuses a user without a name.
USER = "daemon"
OTHER_USER = "bin"


def as_user(name):
    require_root()
    require_programs("setpriv")
    account = pwd.getpwnam(name)
    return ("setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups")


def require_user_namespaces():
    trial = run(*as_user(USER), "unshare", "--map-root-user", "--mount", "true", status=None)
    require(trial.returncode == 0, "ordinary users may not use user namespaces")


def give_to(name, *paths):
    """Makes these trees a user's own."""
    require_root()
    account = pwd.getpwnam(name)
    for top in paths:
        for path in (top, *top.rglob("*")):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def without(feature):
    """See deny.py."""
    require_root()
    return (sys.executable, "-S", Path(__file__).with_name("deny.py"), feature)


def after_mounting(script, *arguments):
    """First runs a shell script, with `arguments`, that changes /dev or /sys for it alone."""
    require_root()
    script = f'{script}; shift {len(arguments)}; exec "$@"'
    script = f"mount --make-rslave /dev; mount --make-rslave /sys; {script}"
    return ("unshare", "--mount", "--propagation=unchanged", "sh", "-ec", script, "sh", *arguments)


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (task / "children").read_text().split())
    return found


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def has_ended(pid):
    try:
        return status_field(pid, "State") == "Z" and status_field(pid, "Threads") == "1"
    except (FileNotFoundError, ProcessLookupError):
        return True


def io_counter(pid, name):
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)[name])


def open_files(pid):
    """What each descriptor refers to."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def processes_naming(word):
    """The processes that have `word` among their arguments."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(word) in (entry / "cmdline").read_bytes().split(b"\0"):
                found.append(int(entry.name))
    return found
