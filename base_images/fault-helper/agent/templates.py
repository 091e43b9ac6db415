"""Gives a command the test templates as they are now, and leaves the container's own as they were.

Where they differ it gets a copy, in which the path of their folder is the copy's.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from collect import report
from tools import ROOT

Job = dict[str, Any]

FOLDER = Path("/opt/antithesis/test/v1")
COPY = ROOT / "templates"
# A larger file is linked into the copy.
LARGEST_COPIED = 1 << 20


class File(NamedTuple):
    content: bytes
    is_program: bool = False
    is_link: bool = False

    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.content).hexdigest()}"

    def write(self, path: Path) -> None:
        content = self.content
        if b"\0" not in content:
            content = content.replace(bytes(FOLDER), bytes(COPY))
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.is_link:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if self.is_program else 0o644)


def read(name: str) -> File | None:
    path = FOLDER / name
    if path.is_symlink():
        return File(os.fsencode(os.readlink(path)), is_link=True)
    return File(path.read_bytes(), bool(path.stat().st_mode & 0o100)) if path.is_file() else None


def present_files() -> Iterator[str]:
    for parent, folders, names in os.walk(FOLDER):
        folders[:] = [name for name in folders if name != "__pycache__"]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (str(Path(parent, name).relative_to(FOLDER)) for name in names + links)


def copy(name: str) -> None:
    path = FOLDER / name
    if path.is_symlink():
        target = os.path.normpath(path.parent / os.readlink(path))
        File(os.fsencode(target), is_link=True).write(COPY / name)
    elif path.stat().st_size <= LARGEST_COPIED and (file := read(name)):
        file.write(COPY / name)
    else:
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        (COPY / name).symlink_to(path)


def bring_up_to_date(wanted: dict[str, File], job: Job) -> Path:
    """Returns the folder to run from. An image may hold files whose source topo has not seen."""
    # The digest of each source that went into the image, whose build may then have changed it.
    built: dict[str, str] = job["built"]

    def is_mounted(name: str) -> bool:
        return any(Path(name).is_relative_to(place) for place in job["mounted"])

    def has_changed(name: str, file: File) -> bool:
        present = read(name)
        if name not in built or is_mounted(name) or not present or built[name] == present.digest():
            return present != file
        if built[name] != file.digest():
            report("doubt", why=f"the image's build changes {name}, and was not done on your edit")
        return built[name] != file.digest()

    def was_deleted(name: str) -> bool:
        if is_mounted(name):
            # A later file is some command's own.
            return bool((FOLDER / name).lstat().st_mtime < job["created"] + 1)
        return name in built

    changed = {name: file for name, file in wanted.items() if has_changed(name, file)}
    present = list(present_files())
    kept = [name for name in present if name in wanted or not was_deleted(name)]
    if not changed and kept == present:
        return FOLDER
    for name, file in changed.items():
        file.write(COPY / name)
    for name in kept:
        if name not in changed:
            copy(name)
    return COPY
