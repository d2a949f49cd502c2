"""A backup that was forged to exhaust its reader, with every checksum made to match, is refused
within 256 MiB of memory and 10 seconds of CPU time."""

import hashlib
import os
import re
import struct

import pytest

from support.backups import ENTRY, FRAME, StoredBackup, encode_number, encode_record
from support.commands import run
from support.needs import require_programs
from support.trees import MIB

CAPS = ("prlimit", f"--data={256 * MIB}", f"--stack={MIB}", "--cpu=10")  # stacks count as data
SETTINGS = ("-o", "memory=32M", "--downloads=1")
HUGE = 1 << 62


def lz4(data):
    return run("lz4", "-c", input=data, text=False).stdout


def seal(backup, lines):
    checksum = hashlib.sha256(lines.encode()).hexdigest()
    backup.manifest_path.write_text(f'{lines}  "checksum": "{checksum}"\n}}\n')


def set_index(backup, index):
    """Cuts it into objects as large as they may be."""
    objects = [item for item in backup.manifest["objects"] if item["name"] != "index-000000.lz4"]
    for number, start in enumerate(range(0, len(index), 8 * MIB)):
        name, data = f"index-{number:06}.lz4", lz4(index[start:start + 8 * MIB])
        (backup.folder / name).write_bytes(data)
        digest = hashlib.sha256(data).hexdigest()
        objects.append({"name": name, "size": len(data), "sha256": digest})
    backup.edit_manifest(objects=objects)


def claim_size(backup, name, size):
    [listed] = [item for item in backup.manifest["objects"] if item["name"] == name]
    listed["size"] = size
    backup.edit_manifest()


def inflate(name):
    def forge(backup):
        os.truncate(backup.folder / name, 500 * MIB)
        claim_size(backup, name, 500 * MIB)
    return forge


def endless_manifest(backup):
    os.truncate(backup.manifest_path, 500 * MIB)


def manifest_of_empty_objects(backup):
    seal(backup, '{"format": 1, "objects": [' + "{}," * (4 * MIB) + "{}],\n")


def deeply_nested_manifest(backup):
    seal(backup, '{"format": 1, "objects": ' + "[" * 200_000 + "]" * 200_000 + ",\n")


def huge_frames(backup):
    backup.edit_manifest(frame_size=HUGE)


def huge_stream(backup):
    backup.edit_manifest(stream_size=HUGE, bytes=HUGE, entries=HUGE)


def huge_data_object(backup):
    claim_size(backup, "data-000000.lz4", HUGE)


def index_bomb(backup):
    backup.replace("index-000000.lz4", lz4(bytes(64 * MIB)))


def huge_record(backup):
    set_index(backup, struct.pack("<I", 0xFFFFFFFF) + bytes(MIB))


def huge_file(backup):
    extents = encode_number(0) + encode_number(HUGE)
    backup.edit_entries({b"file": {"size": HUGE, "extents": extents}})


def files_whose_data_never_comes(backup):
    top, file = (record for record in backup.records() if record["type"] == ENTRY)
    files = [file | {"path": b"%03d" % at, "data_offset": at + 1 << 20,
                     "xattrs": b"user.a\0" + encode_number(MIB) + bytes(MIB)} for at in range(80)]
    backup.manifest.update(stream_size=HUGE, entries=HUGE)
    set_index(backup, b"".join(map(encode_record, [top, *files])))


def deep_path(backup):
    backup.edit_entries({b"file": {"path": b"a/" * MIB + b"../file"}})


def frame_bomb(backup):
    data = lz4(bytes(64 * MIB))
    digest = bytes.fromhex(run("xxhsum", "-H2", input=data, text=False).stdout[:32].decode())
    entries = [record for record in backup.records() if record["type"] == ENTRY]
    frame = {"type": FRAME, "object": 0, "offset": 0, "stored_size": len(data),
             "size": backup.manifest["stream_size"], "hash": digest}
    backup.replace("data-000000.lz4", data)
    set_index(backup, b"".join(map(encode_record, [*entries, frame])))


def make_incremental(backup, depth):
    objects = [item for item in backup.manifest["objects"] if not item["name"].startswith("data")]
    backup.edit_manifest(parent={key: backup.manifest[key] for key in ("name", "id")}, depth=depth,
                         new_bytes=0, pages_sha256="0" * 64, objects=objects)


def circular_chain(backup):
    make_incremental(backup, depth=2)


def endless_chain(backup):
    make_incremental(backup, depth=HUGE)


def custody_of_empty_objects(backup):
    backup.replace("custody.json", b'{"format": 1, "command": [' + b"{}," * (4 * MIB) + b"{}]}\n")


# What a command does not read, it cannot refuse.
READS_ALL = ("pull", "cat", "verify")
READS_INDEX = (*READS_ALL, "list --name")
READS_MANIFEST = (*READS_INDEX, "list", "prune")

FORGERIES = {
    **{forge.__name__: (forge, READS_MANIFEST) for forge in (
        endless_manifest, manifest_of_empty_objects, deeply_nested_manifest, huge_frames)},
    **{forge.__name__: (forge, READS_INDEX) for forge in (
        huge_stream, huge_data_object, index_bomb, huge_record, huge_file,
        files_whose_data_never_comes, deep_path)},
    "huge_index": (inflate("index-000000.lz4"), READS_MANIFEST),
    "huge_page_hashes": (inflate("index-pages-000000"), READS_MANIFEST),
    "huge_sums": (inflate("SHA256SUMS"), READS_MANIFEST),
    "frame_bomb": (frame_bomb, READS_ALL),
    "circular_chain": (circular_chain, READS_ALL),
    "endless_chain": (endless_chain, READS_MANIFEST),
    "custody_of_empty_objects": (custody_of_empty_objects, ("verify",)),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_forged_backup_is_refused_within_the_caps(quietfs_s3, source, scratch, forgery):
    require_programs("prlimit", "lz4", "xxhsum")
    store = scratch / "store"
    (source / "file").write_bytes(b"data" * 5000)
    evidence = ["--evidence"] if "custody" in forgery else []
    run(quietfs_s3, "push", "--name=sound", source, store)
    run(quietfs_s3, "push", "--name=forged", *evidence, source, store)
    forge, refusers = FORGERIES[forgery]
    forge(StoredBackup(store, "forged"))

    commands = {
        "pull": ("pull", *SETTINGS, store, scratch / "copy"),
        "cat": ("cat", *SETTINGS, store),
        "verify": ("verify", *SETTINGS, store),
        "list --name": ("list", "--name=forged", store),
        "list": ("list", store),
        "prune": ("prune", "--keep=2", store),
    }
    for name, words in commands.items():
        result = run(*CAPS, quietfs_s3, *words, status=None)
        assert result.returncode in ((1,) if name in refusers else (0, 1)), (name, result.stderr)
        if result.returncode:
            assert re.search(r"[/ ]forged\b", result.stderr), name
            assert "memory" not in result.stderr, name
    run(*CAPS, quietfs_s3, "verify", *SETTINGS, "--name=sound", store)


def test_manifest_may_be_as_large_as_its_objects_explain(quietfs_s3, scratch):
    run(quietfs_s3, "push", "--name=b", "-", scratch / "store", input="data")
    backup = StoredBackup(scratch / "store", "b")
    backup.edit_manifest(padding=" " * (MIB + 10_000))
    assert "too long" in run(quietfs_s3, "list", scratch / "store", status=1).stderr
    for number in range(1, 100):
        (backup.folder / f"data-{number:06}.lz4").touch()
    run(quietfs_s3, "list", scratch / "store")
