"""tools/soak accepts whatever the rule of freshness allows, and nothing else."""

import random

import pytest

from soaking.growth import SLACK, Usage, growth
from soaking.ledger import Ledger
from soaking.tree import BLOCK, Kind, Tree

TREE = Tree(random.Random(1))
FILE, OTHER_FILE = [file for file in TREE.files if file.kind is Kind.RESIZED][:2]
SIZE = 3 * BLOCK


@pytest.fixture
def ledger():
    return Ledger(TREE)


def write(ledger, file=FILE):
    with ledger.writing(file, 0, SIZE) as data:
        return data


def fault(ledger, data, since, offset=0, **options):
    return ledger.wrong_bytes(FILE, offset, data, since, ledger.begun, **options)


def test_every_version_since_the_first_read_is_right_and_an_older_one_is_named(ledger):
    older, first = write(ledger), write(ledger)
    since = ledger.done.copy()
    second = write(ledger)
    assert fault(ledger, first, since) is None
    assert fault(ledger, second[100:-100], since, offset=100) is None
    assert f"has <file {FILE.number} block 0 version 1>" in fault(ledger, older, since)


def test_a_write_under_way_may_show_in_any_part(ledger):
    old = write(ledger)
    since = ledger.done.copy()
    with ledger.writing(FILE, 0, SIZE) as new:
        assert fault(ledger, new[:99] + old[99:9000] + new[9000:], since) is None


@pytest.mark.parametrize("position", [0, 40, BLOCK - 1, BLOCK, SIZE - 1])
def test_one_wrong_byte_is_found_at_its_place(ledger, position):
    data = bytearray(write(ledger))
    data[position] ^= 1
    assert f"at byte {position}:" in fault(ledger, bytes(data), ledger.done)


def test_right_bytes_of_another_place_or_file_are_wrong(ledger):
    data = write(ledger)
    assert fault(ledger, data[BLOCK:], ledger.done)
    assert fault(ledger, data[4096:BLOCK], ledger.done)
    assert fault(ledger, write(ledger, OTHER_FILE), ledger.done)


def test_zeros_are_wrong_unless_padding_is_owned_up_to(ledger):
    padded = write(ledger)[:-1] + b"\0"
    assert fault(ledger, padded, ledger.done)
    assert fault(ledger, padded, ledger.done, may_be_padded=True) is None


def test_bytes_that_were_cut_off_before_the_first_read_are_wrong(ledger):
    data = write(ledger)
    before = ledger.done.copy()
    with ledger.cutting(FILE, BLOCK):
        pass
    assert fault(ledger, data, before) is None
    assert f"at byte {BLOCK}:" in fault(ledger, data, ledger.done)


def test_an_early_end_is_wrong_unless_the_file_was_cut_meanwhile(ledger):
    write(ledger)
    since = ledger.done.copy()
    assert ledger.false_end(FILE, SIZE, since, ledger.begun) is None
    assert ledger.false_end(FILE, SIZE - 1, since, ledger.begun)
    with ledger.cutting(FILE, 0):
        assert ledger.false_end(FILE, 0, since, ledger.begun) is None


def test_a_leak_is_growth_and_a_swing_is_not():
    def found(memories, descriptors):
        usages = [Usage(0, *pair) for pair in zip(memories, descriptors)]
        return " ".join(growth(usages, judge_memory=True))

    level = [16] * 6
    assert found([0, 5 * SLACK, 0, 0, 9 * SLACK, SLACK], [16, 16, 16, 16, 17, 16]) == ""
    assert "memory" in found([step * SLACK for step in range(6)], level)
    assert "descriptors" in found(level, [16, 16, 16, 17, 17, 17])
