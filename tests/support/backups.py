"""Reads and edits a backup in a directory store by docs/format.md alone."""

import hashlib
import json
import struct

from support.commands import run

ENTRY, FRAME, NOTE, DELTA = 1, 2, 3, 4
PAGE = 8192

FIELDS = {
    ENTRY: "path:text target:text flags mode uid gid major minor mtime mtime_ns atime atime_ns "
           "size data_offset extents:blob xattrs:blob",
    FRAME: "object offset stored_size size hash:hash",
    NOTE: "kind path:text reason:text",
    DELTA: "size kept:blob frame:rest",
}


def encode_number(number):
    return bytes([number]) if number < 0x80 else (
        bytes([number & 0x7F | 0x80]) + encode_number(number >> 7))


def take_number(data):
    length = next(at for at, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[:length])), data[length:]


def take_blob(data):
    size, data = take_number(data)
    return data[:size], data[size:]


CODECS = {
    "": (take_number, encode_number),
    "text": (lambda data: data.split(b"\0", 1), lambda text: text + b"\0"),
    "blob": (take_blob, lambda blob: encode_number(len(blob)) + blob),
    "rest": (lambda data: (data, b""), bytes),
    "hash": (lambda data: (data[:16], data[16:]), bytes),
}


def fields_of(kind):
    for field in FIELDS[kind].split():
        name, _, codec = field.partition(":")
        yield name, *CODECS[codec]


def decode_record(body):
    kind, body = take_number(body)
    record = {"type": kind}
    for name, take, _ in fields_of(kind):
        record[name], body = take(body)
    assert not body
    return record


def encode_record(record):
    body = encode_number(record["type"])
    body += b"".join(encode(record[name]) for name, _, encode in fields_of(record["type"]))
    return struct.pack("<I", len(body)) + body


def extents_of(record, field="extents"):
    rest = record[field]
    while rest:
        offset, rest = take_number(rest)
        length, rest = take_number(rest)
        yield offset, length


class StoredBackup:
    def __init__(self, store, name):
        self.manifest_path = store / name / "manifest.json"
        self.manifest = json.loads(self.manifest_path.read_text())
        self.folder = store / name / self.manifest["id"]

    def objects(self, pattern):
        return sorted(self.folder.glob(pattern))

    def expanded(self, pattern):
        stored = b"".join(path.read_bytes() for path in self.objects(pattern))
        return run("lz4", "-dc", input=stored, text=False).stdout

    def records(self):
        index, at, records = self.expanded("index-*.lz4"), 0, []
        while at < len(index):
            [size] = struct.unpack_from("<I", index, at)
            records.append(decode_record(index[at + 4:at + 4 + size]))
            at += 4 + size
        return records

    def edit_entries(self, changes):
        """Sets fields of the entries at some paths, and makes every checksum fit."""
        records = [record | changes.get(record.get("path"), {}) for record in self.records()]
        index = b"".join(map(encode_record, records))
        self.replace("index-000000.lz4", run("lz4", "-c", input=index, text=False).stdout)

    def replace(self, name, data):
        """Replaces an object, and its checksum in the manifest."""
        (self.folder / name).write_bytes(data)
        [listed] = [item for item in self.manifest["objects"] if item["name"] == name]
        listed.update(size=len(data), sha256=hashlib.sha256(data).hexdigest())
        self.edit_manifest()

    def edit_manifest(self, **changes):
        self.manifest.update(changes)
        members = {key: value for key, value in self.manifest.items() if key != "checksum"}
        lines = json.dumps(members, indent=2).removesuffix("\n}") + ",\n"
        checksum = hashlib.sha256(lines.encode()).hexdigest()
        self.manifest_path.write_text(f'{lines}  "checksum": "{checksum}"\n}}\n')
