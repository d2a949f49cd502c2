"""The manual, so that tests can hold the product to it."""

import re
from pathlib import Path

from support.commands import run

DOCS = Path(__file__).parent.parent.parent / "docs"


def recipe(heading, paths):
    """The shell blocks under a heading of docs/tools.md, with its example paths replaced."""
    sections = re.split(r"^#+ (?=[^\n]*\n\n)", (DOCS / "tools.md").read_text(), flags=re.M)
    [section] = [section for section in sections if section.startswith(f"{heading}\n")]
    blocks = re.findall(r"^```sh\n(.*?)^```", section, flags=re.M | re.S)
    assert blocks, f"there is no recipe under {heading}"
    example = "|".join(rf"(?<![\w/}}]){re.escape(path)}\b" for path in paths)
    return re.sub(example, lambda found: str(paths[found[0]]), "".join(blocks))


def run_recipe(heading, paths, **arguments):
    return run("sh", "-ec", recipe(heading, paths), **arguments)
