"""The operator's commands, and a file to back up."""

import json

import pytest

from support.cache import evict
from support.commands import run
from support.trees import MIB, write_random


@pytest.fixture
def command(public_quietfs):
    """command(*arguments) runs quietfs, and takes the keywords of support.commands.run."""
    return lambda *arguments, **keywords: run(public_quietfs, *arguments, **keywords)


@pytest.fixture
def stats(command):
    """stats(target) gives the figures at once, by their Prometheus names without the affixes."""
    def stats(target):
        figures = {}
        for line in command("stats", "--prometheus", target).stdout.splitlines():
            if not line.startswith("#"):
                name = line[len("quietfs_"):line.index("{")].removesuffix("_total")
                way = line.partition(',way="')[2].partition('"')[0]
                figures[way or name] = float(line.rpartition(" ")[2])
        return figures

    return stats


@pytest.fixture
def as_json(command):
    return lambda name, *rest, **keys: json.loads(command(name, "--json", *rest, **keys).stdout)


@pytest.fixture
def table(source):
    """The bytes of a cold file of that name in the source: a little over 4 MiB."""
    write_random(source / "table", 4 * MIB + 1234)
    content = (source / "table").read_bytes()
    evict(source / "table")
    return content
