"""Holds what comes out of a backup against what the source held while it was pushed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .board import Actor, Count, Finding
from .ledger import Entries
from .tree import Kind
from .world import World


@dataclass(frozen=True)
class Backup:
    name: str
    oldest: Entries  # done before the push
    newest: Entries  # begun after it


def files_under(top: Path) -> Iterator[tuple[str, bytes]]:
    for path in top.rglob("*"):
        if path.is_file():
            yield str(path.relative_to(top)), path.read_bytes()


def compare(world: World, actor: Actor, backup: Backup, notes: set[tuple[str, str]],
            restored: Iterable[tuple[str, bytes]]) -> None:
    """`notes` has the paths that the backup itself calls changed, vanished or unreadable."""
    ledger = world.ledger
    missing = {file for file in world.tree.files if file.kind is not Kind.REPLACED}
    for path, data in restored:
        file = world.tree.file_at(path)
        if not file:
            actor.report(Finding.WRONG, f"{path} is not in the source")
            continue
        missing.discard(file)
        is_changed = (path, "changed") in notes
        is_padded = (path, "unreadable") in notes or (is_changed and file.kind is Kind.RESIZED)
        wrong = (ledger.wrong_bytes(file, 0, data, backup.oldest, backup.newest, is_padded)
                 or ledger.false_end(file, len(data), backup.oldest, backup.newest))
        if wrong:
            actor.report(Finding.WRONG, wrong)
        actor.count(Count.BACKUP_BYTES, len(data))
        actor.beat()
    for file in missing:
        if not any((path, "unreadable") in notes for path in (file.path, file.directory)):
            actor.report(Finding.WRONG, f"{file.path} is missing")
    for path, note in notes:
        file = world.tree.file_at(path)
        if file and file.kind is Kind.STILL and note != "unreadable":
            actor.report(Finding.WRONG, f"{path} is said to have {note}")
    actor.count(Count.RESTORES)
