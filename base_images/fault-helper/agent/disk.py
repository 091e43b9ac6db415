"""Damages a node's files. Only the run's own volumes are mounted here."""

import glob
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from refusal import refuse

Job = dict[str, Any]

SNAPSHOTS = Path("/topo/snapshots")
BLOCK_BYTES = 1 << 20


def chosen_paths(job: Job) -> list[Path]:
    folders = [Path(folder) for folder in job["folders"]]
    if "path" not in job:
        return [folder for folder in folders if not folder.is_relative_to("/var/log")]
    paths = [Path(found).resolve() for found in sorted(glob.glob(job["path"], recursive=True))]
    return [path for path in paths if any(path.is_relative_to(folder) for folder in folders)]


def files_in(paths: list[Path]) -> list[Path]:
    below = (found for path in paths for found in ([path] if path.is_file() else path.rglob("*")))
    return sorted({path for path in below if path.is_file() and not path.is_symlink()})


def chunks(job: Job, size: int, only_chosen: bool = True) -> list[range]:
    start, end = job.get("from", 0), min(job.get("to", size), size)
    step = job.get("chunk", max(end - start, 1))
    starts = range(start, end, step)
    if only_chosen:
        starts = starts[job.get("index", 0) :: job.get("every", 1)]
    return [range(first, min(first + step, end)) for first in starts]


def copy_range(source: BinaryIO, offset: int, target: BinaryIO, place: range) -> None:
    for done in range(0, len(place), BLOCK_BYTES):
        block = os.pread(source.fileno(), min(BLOCK_BYTES, len(place) - done), offset + done)
        os.pwrite(target.fileno(), block, place.start + done)


def empty(path: Path) -> None:
    """A folder stays, since it may be a mount point."""
    for child in list(path.iterdir()) if path.is_dir() else [path]:
        if child.is_dir() and not child.is_symlink():
            shutil.rmtree(child)
        else:
            child.unlink()


def copy_owned(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
        for child in source.iterdir():
            copy_owned(child, target / child.name)
    elif source.is_file() or source.is_symlink():
        shutil.copyfile(source, target, follow_symlinks=False)
    else:
        # A socket, or a file that a live program has just deleted.
        return
    shutil.copystat(source, target, follow_symlinks=False)
    os.lchown(target, source.lstat().st_uid, source.lstat().st_gid)


def snapshot_of(job: Job, path: Path) -> Path:
    return SNAPSHOTS / str(job["service"]) / path.relative_to("/")


def damage(job: Job, path: Path, chance: random.Random) -> Iterator[range]:
    """Yields each range of the file that it changes."""
    size = path.stat().st_size
    with path.open("r+b", buffering=0) as file:
        if job["fault"] == "truncate":
            if size:
                kept = max(size - job.get("bytes", chance.randint(1, min(size, 4096))), 0)
                file.truncate(kept)
                yield range(kept, size)
            return
        everywhere = chunks(job, size, only_chosen=False)
        for place in chunks(job, size):
            if job["fault"] == "bit_flip":
                # Zeros at the end of a slot are padding, where a flip would test nothing.
                content = os.pread(file.fileno(), min(len(place), 8 * BLOCK_BYTES), place.start)
                used = len(content.rstrip(b"\0")) if len(content) == len(place) else 0
                offset = chance.choice(place[:used] or place)
                flipped = os.pread(file.fileno(), 1, offset)[0] ^ (1 << chance.randrange(8))
                os.pwrite(file.fileno(), bytes([flipped]), offset)
            elif job["fault"] == "restore" and snapshot_of(job, path).is_file():
                with snapshot_of(job, path).open("rb") as earlier:
                    copy_range(earlier, place.start, file, place)
            elif job["fault"] == "copy_chunk" and len(everywhere) > 1:
                source = next(other for other in chance.sample(everywhere, 2) if other != place)
                copy_range(file, source.start, file, place)
            else:
                continue
            yield place


def disk(job: Job) -> None:
    """Prints what it changed, if anything."""
    paths, kind = chosen_paths(job), job["fault"]
    if not paths:
        wanted, own = job.get("path", "data"), ", ".join(job["folders"]) or "it has none"
        refuse(f"there is no {wanted} in this run's own volumes ({own})")
    is_whole = not {"from", "to", "chunk"} & job.keys()
    if kind == "wipe" or kind == "snapshot" or (kind == "restore" and is_whole):
        for path in paths:
            saved = snapshot_of(job, path)
            if kind == "restore" and not saved.exists():
                refuse(f"there is no snapshot of {path}")
            source, target = (path, saved) if kind == "snapshot" else (saved, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                empty(target)
            if kind != "wipe":
                copy_owned(source, target)
        print(", ".join(map(str, paths)))
        return

    chance = random.Random(f"{job.get('seed', 0)} {job['service']}")
    touched = [sum(1 for _ in damage(job, path, chance)) for path in files_in(paths)]
    # A zone at the end of a file is empty until the file has grown.
    if any(touched):
        print(f"{sum(touched)} places in {sum(map(bool, touched))} files")
    elif "zone" not in job:
        refuse("no file has any bytes there to change")
