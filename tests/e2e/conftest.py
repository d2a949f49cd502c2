"""Sources and mirrors."""

import itertools
import shutil
from contextlib import ExitStack

import pytest

from support.filesystems import KINDS, loop_filesystem, scratch_directory
from support.mirrors import mirrored
from support.needs import require_fuse, require_root
from support.processes import as_user, give_to
from support.settled import SettledStock


@pytest.fixture
def cleanup(scratch):
    """An ExitStack that unwinds before the scratch directory goes."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def source(scratch):
    """An empty directory on the machine's own file system."""
    (scratch / "source").mkdir()
    return scratch / "source"


@pytest.fixture(params=KINDS)
def filesystem(request, scratch, cleanup):
    """An empty ext4, then XFS, then btrfs."""
    return cleanup.enter_context(loop_filesystem(request.param, scratch / request.param))


@pytest.fixture(scope="session")
def public_quietfs(quietfs):
    """A copy of the program that other users can run, wherever it was built."""
    require_fuse()
    with scratch_directory() as directory:
        yield shutil.copy(quietfs, directory)


@pytest.fixture
def mount(public_quietfs, scratch, cleanup):
    """mount(source, *options) gives a Mirror, which must end cleanly with the test."""
    numbers = itertools.count()

    def mount(source, *options, prefix=(), user=None, mountpoint=None):
        if any("allow_other" in option for option in options):
            require_root()
        mountpoint = mountpoint or scratch / f"mirror-{next(numbers)}"
        mountpoint.mkdir(exist_ok=True)
        if user:
            give_to(user, mountpoint)
            prefix = (*prefix, *as_user(user))
        return cleanup.enter_context(mirrored(public_quietfs, source, mountpoint, options, prefix))

    return mount


@pytest.fixture(scope="session", autouse=True)
def settled_stock(request):
    wanted = [name for test in request.session.items for name in test.fixturenames]
    if "settled" not in wanted and "settled_spare" not in wanted:
        yield None
        return
    with scratch_directory() as directory:
        yield SettledStock(directory, spares=wanted.count("settled_spare"))


@pytest.fixture
def settled(settled_stock):
    """Cold, settled and not to be changed: `large`, and 450 files in `small/{a,b,c}`."""
    return settled_stock.shared()


@pytest.fixture
def settled_spare(settled_stock):
    """Cold, settled and the test's to change: `file` of 2 MiB, and `small/000` to `small/023`."""
    return settled_stock.take_spare()
