"""The man pages are made from --help, and must lose nothing of it on the way."""

import os
import re

import pytest

from support.commands import run
from support.installing import commands, options
from support.needs import require_programs


def shown(prefix, name):
    require_programs("man")
    result = run("man", "--warnings=w", "--no-hyphenation", "--manpath", prefix / "share/man", name,
                 env={**os.environ, "MANWIDTH": "500", "LC_ALL": "C.UTF-8"})
    assert result.stderr == ""
    assert not re.search("@[A-Z]+@", result.stdout)
    return " ".join(result.stdout.split())


def test_man_page_has_every_command_and_option(prefix, program):
    page = shown(prefix, program.name)
    rows = 0
    for command in commands(program):
        assert re.search(rf" {command} {program.name} \[?{command}\b", page)
        for term, meaning in options(program, command):
            assert " ".join(f"{term} {meaning}".split()) in page
            rows += 1
    assert rows > 50


@pytest.mark.parametrize("name", ["mount.quietfs", "mount.fuse.quietfs"])
def test_helper_has_a_man_page_under_both_names(prefix, name):
    assert "mount -t quietfs" in shown(prefix, name)
