"""The playbooks and commands of the manual, read from its pages, so that tests run what users copy."""

import re
import shlex
from pathlib import Path

from harness import ROOT, HarnessError

PAGES = ROOT / "docs"


def write_files(folder: Path) -> None:
    """Writes each YAML block that has a file name in its first line."""
    for block in _blocks("yaml"):
        if name := re.match(r"# (\S+\.yml)\n", block):
            (folder / name[1]).write_text(block)


def command(mention: str) -> list[str]:
    """The words of the one shell command that has this text."""
    lines = [line for block in _blocks("sh") for line in block.splitlines() if mention in line]
    if len(lines) != 1:
        raise HarnessError(f"The manual has {len(lines)} commands with {mention!r}")
    return shlex.split(lines[0], comments=True)


def link_collection(folder: Path, collection: Path = ROOT) -> Path:
    """Makes the checkout the collection noderoll.k8s, and returns the path for ANSIBLE_COLLECTIONS_PATH."""
    link = folder / "collections/ansible_collections/noderoll/k8s"
    link.parent.mkdir(parents=True)
    link.symlink_to(collection)
    return folder / "collections"


def _blocks(language: str) -> list[str]:
    text = "\n".join(page.read_text() for page in sorted(PAGES.glob("*.md")))
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
