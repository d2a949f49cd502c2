"""tools/bench and tools/try report what really happens. No test here depends on a speed."""

import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.cache import cached_bytes, evict
from support.commands import run
from support.needs import require_fuse

TOOLS = Path(__file__).parents[3] / "tools"


def test_bench_sees_what_tar_caches_and_keeps_earlier_results(quietfs, source, scratch):
    require_fuse()
    results = scratch / "results.json"
    earlier = {"samples": {"native": [{"Seconds": 1.5}]}, "left_out": {}}
    results.write_text(json.dumps({"rsync": earlier}))

    run(TOOLS / "bench", "tar-warm", "--size=64M", "--rounds=1", "--only=native,quietfs",
        "--bin", quietfs.parent, "--dir", source, "--json", results, "--chart", scratch / "a.svg")

    stored = json.loads(results.read_text())
    samples = stored["tar-warm"]["samples"]
    assert samples["native"][0]["Left cached MiB"] > 0
    assert samples["quietfs"][0]["Left cached MiB"] == 0
    assert stored["rsync"] == earlier
    assert "1.5" in ElementTree.parse(scratch / "a.svg").getroot().itertext()
    assert os.listdir(source) == []


@pytest.mark.parametrize("script, argument", [
    ("bench", "tra"), ("bench", "--size=1000"), ("bench", "--dir=/missing"), ("bench", "--report"),
    ("try", "/missing"), ("test", "lnit"),
])
def test_wrong_usage_is_refused_by_name(script, argument):
    assert argument.split("=")[-1] in run(TOOLS / script, argument, status=2).stderr


def test_trial_of_a_users_directory_caches_nothing_and_keeps_access_times(quietfs, source):
    require_fuse()
    file = source / "file"
    file.write_bytes(os.urandom(3 << 20))
    evict(file)
    for path in (file, source):
        os.utime(path, (1, 2))

    trial = run(sys.executable, "-m", "benchmark.trial", quietfs, source, cwd=TOOLS)

    assert "3 MiB in" in trial.stdout and "0 MiB after" in trial.stdout
    assert cached_bytes(file) == 0
    assert [path.stat().st_atime for path in (file, source)] == [1, 1]
