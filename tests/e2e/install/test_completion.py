"""Bash completion, which asks the programs for their --help."""

import re

import pytest

from support.commands import run
from support.installing import commands, options

FILES = "(file names)"
SCRIPT = f"""
    source "$1"
    COMP_LINE=$2 COMP_POINT=${{#2}} COMP_WORDS=("${{@:3}}") COMP_CWORD=$(($# - 3))
    compopt() {{ [[ $2 != default ]] || echo '{FILES}'; }}
    read -ra registered < <(complete -p "$3")
    "${{registered[-2]}}" "$3"
    printf '%s\\n' "${{COMPREPLY[@]}}"
"""


def offers(prefix, line):
    words = re.findall(r"=|[^ =]+|(?<= )$", line)  # as bash cuts it
    script = prefix / "share/bash-completion/completions" / words[0]
    result = run("bash", "-c", SCRIPT, "bash", script, line, *words,
                 env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})
    assert result.stderr == ""
    return set(result.stdout.splitlines()) - {""}


def test_every_command_and_option_is_offered(prefix, program):
    assert offers(prefix, f"{program.name} ") - {FILES} == set(commands(program))
    for command in commands(program):
        terms = [term for term, _ in options(program, command)]
        flags = {flag for term in terms for flag in re.findall(r"(?:^|, )(-[\w-]+)", term)}
        settings = {re.sub("=.*", "=", term) for term in terms if not term.startswith("-")}
        flags |= {"--help", "-o"} if settings else {"--help"}
        assert offers(prefix, f"{program.name} {command} -") == flags
        assert offers(prefix, f"{program.name} {command} -o ") == settings


@pytest.mark.parametrize("line, expected", [
    ("quietfs st", {"stats", FILES}),
    ("quietfs --v", {"--version"}),
    ("quietfs /dat ", {FILES}),
    ("quietfs /dat /mnt --fo", {"--foreground"}),
    ("quietfs /dat /mnt -o rate=", {"auto", "off"}),
    ("quietfs /dat /mnt -o strict,hugepages=h", {"hugetlb"}),
    ("quietfs /dat /mnt -o strict,dep", {"strict,depth="}),
    ("quietfs /dat /mnt -o rate=1M,dep", {"1M,depth="}),
    ("quietfs /dat /mnt -odep", {"-odepth="}),
    ("quietfs /dat /mnt -o config=", {FILES}),
    ("quietfs set /mnt p", {"pause"}),
    ("quietfs set /mnt rate=a", {"auto"}),
    ("quietfs run --writable ", {FILES}),
    ("quietfs run /dat -- quietfs-", {"quietfs-s3"}),
    ("quietfs run /dat -- tar --fo", {FILES}),
    ("quietfs-s3 push --sse ", {"default", "s3", "kms"}),
    ("quietfs-s3 push --sse=k", {"kms"}),
    ("quietfs-s3 push --uploads ", set()),
    ("quietfs-s3 push --json ", {FILES}),
])
def test_offer_suits_its_place(prefix, line, expected):
    assert offers(prefix, line) == expected
