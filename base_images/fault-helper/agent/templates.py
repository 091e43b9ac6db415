"""Gives a running container the test templates as they are now.

A file that is mounted belongs to the bundle, which must not change. So then, and where the image is
read-only, the command gets a copy of the templates, in which their folder's path is the copy's.
"""

import io
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tools import ROOT

FOLDER = Path("/opt/antithesis/test/v1")
COPY = ROOT / "templates"
# A larger file is linked into the copy.
LARGEST_COPIED = 1 << 20


class File(NamedTuple):
    content: bytes
    is_program: bool = False
    is_link: bool = False

    def is_at(self, path: Path) -> bool:
        if path.is_symlink() and self.is_link:
            return os.fsencode(os.readlink(path)) == self.content
        return not self.is_link and path.is_file() and read(path) == self

    def write(self, path: Path) -> None:
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.is_link:
            path.symlink_to(os.fsdecode(self.content))
        else:
            path.write_bytes(self.content)
            path.chmod(0o755 if self.is_program else 0o644)
        # As in an image, which tells it from what a command has written.
        os.utime(path, (0, 0), follow_symlinks=False)
        # Python would take bytecode of the same time and size to be current.
        remove(path.with_name("__pycache__"))

    def moved_to_copy(self) -> "File":
        if b"\0" in self.content:
            return self
        return self._replace(content=self.content.replace(bytes(FOLDER), bytes(COPY)))


def read(path: Path) -> File:
    return File(path.read_bytes(), is_program=bool(path.stat().st_mode & 0o100))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def unpack(archive: bytes) -> Iterator[tuple[Path, File]]:
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as members:
        for member in members:
            if member.issym():
                yield Path(member.name), File(os.fsencode(member.linkname), is_link=True)
            elif content := members.extractfile(member):
                yield Path(member.name), File(content.read(), bool(member.mode & 0o100))


def present_files() -> Iterator[Path]:
    for parent, folders, names in os.walk(FOLDER):
        folders[:] = [name for name in folders if name != "__pycache__"]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name).relative_to(FOLDER) for name in names + links)


def is_mounted(name: Path) -> bool:
    """Whether it, or the nearest folder to it that exists, is on another mount than the image."""
    path = next(path for path in (FOLDER / name, *(FOLDER / name).parents) if path.exists())
    return mount_of(path) != mount_of(Path("/"))


def mount_of(path: Path) -> str:
    descriptor = os.open(path, os.O_PATH)
    try:
        lines = Path(f"/proc/self/fdinfo/{descriptor}").read_text().splitlines()
        return next(line for line in lines if line.startswith("mnt_id"))
    finally:
        os.close(descriptor)


def make_copy(names: list[Path]) -> None:
    COPY.mkdir()
    for name in names:
        path = FOLDER / name
        if path.is_symlink():
            target = os.path.normpath(path.parent / os.readlink(path))
            file = File(os.fsencode(target), is_link=True).moved_to_copy()
        elif path.is_file() and path.stat().st_size <= LARGEST_COPIED:
            file = read(path).moved_to_copy()
        else:
            file = File(bytes(path), is_link=True)
        file.write(COPY / name)


def bring_up_to_date(archive: bytes, created: int, knows_all_files: bool) -> Path:
    """Returns the folder to run from. An image may hold files whose source topo has not seen."""
    wanted, present = dict(unpack(archive)), list(present_files())
    changed = {name: file for name, file in wanted.items() if not file.is_at(FOLDER / name)}
    templates = {name.parts[0] for name in wanted}

    def was_deleted(name: Path) -> bool:
        if name in wanted or name.parts[0] not in templates:
            return False
        came_with_container = (FOLDER / name).lstat().st_mtime < created + 1
        return came_with_container and (knows_all_files or is_mounted(name))

    deleted, folder = list(filter(was_deleted, present)), FOLDER
    touched = [*deleted, *changed]
    is_read_only = os.statvfs("/").f_flag & os.ST_RDONLY
    if touched and (is_read_only or any(map(is_mounted, touched))):
        make_copy(present)
        folder, changed = COPY, {name: file.moved_to_copy() for name, file in changed.items()}
    for name in deleted:
        remove(folder / name)
    for name, file in changed.items():
        file.write(folder / name)
    return folder
