"""Attends one test command in a container that is not part of a run, and so has no collector.

topo sends an archive of the templates and the checker, and later a line once the command has ended.
If its input ends without that line, topo is gone or has given up, and the command is killed.
"""

import io
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import processes
import templates
import tools
from collect import POLL_SECONDS, Collector, report, start_leasing
from templates import File
from tools import ROOT, VOIDSTAR

Job = dict[str, Any]

# This container shares the other's processes, and so sees its files.
THEIR_FILES = Path("/proc/1/root")
LEAST_FREE_BYTES = 64 << 10


def unpack(archive: bytes) -> Iterator[tuple[str, File]]:
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as members:
        for member in members:
            if member.issym():
                yield member.name, File(os.fsencode(member.linkname), is_link=True)
            elif content := members.extractfile(member):
                yield member.name, File(content.read(), bool(member.mode & 0o100))


def user_id(user: str) -> int:
    name = user.partition(":")[0]
    if name.isdigit() or not name:
        return int(name or 0)
    entries = (line.split(":") for line in Path("/etc/passwd").read_text().splitlines())
    return next((int(entry[2]) for entry in entries if entry[0] == name), 0)


def histories(job: Job) -> set[tuple[Path, int, int]]:
    """Each with what shows a change."""
    paths = Path(job["histories"]).rglob("*")
    found = (path for path in paths if path.suffix in (".jsonl", ".json", ".edn"))
    return {(path, path.stat().st_size, path.stat().st_mtime_ns) for path in found}


def check(paths: list[Path], checker: File | None, job: Job) -> None:
    """The checker asserts its verdicts as if it were the command."""
    if not checker:
        report("doubt", why="this topo has no checker for linux/amd64, so nothing was checked")
        return
    checker.write(ROOT / "tools/checker")
    for number, path in enumerate(paths):
        File(bytes(path), is_link=True).write(ROOT / "histories" / str(number) / path.name)
    folders = {
        "TOPO_HISTORIES": ROOT / "histories",
        "ANTITHESIS_OUTPUT_DIR": ROOT / "sdk" / job["node"],
    }
    command = [str(ROOT / "tools/checker"), *([] if job["is_closing"] else ["--so-far"])]
    done = subprocess.run(command, env=folders, capture_output=True, text=True)
    report("checked", text=done.stdout + done.stderr)
    if done.returncode:
        report("doubt", why=f"the checker ended with code {done.returncode}")


def follow_until_told(job: Job, checker: File | None) -> None:
    openings, leaser = start_leasing(job | {"owners": {job["node"]: user_id(job["user"])}})
    collector, earlier = Collector(job, openings, None), histories(job)
    try:
        print("ready", flush=True)
        is_over = was_full = False
        while not is_over:
            is_over = bool(select.select([sys.stdin], [], [], POLL_SECONDS)[0])
            was_full |= shutil.disk_usage(ROOT).free < LEAST_FREE_BYTES
            collector.look()
        if not sys.stdin.buffer.readline():
            processes.kill_commands(job)
        elif processes.marked(job):
            report(
                "warning", text="it left processes running, whose assertions are no longer heard"
            )
        recorded = sorted(path for path, _, _ in histories(job) - earlier)
        if recorded or job["checks_trace"]:
            check(recorded, checker, job)
        if was_full:
            report("doubt", why="its messages filled /dev, so an assertion may be lost")
        collector.finish()
        sys.stdout.flush()
    finally:
        os.kill(leaser, signal.SIGKILL)
        os.wait()


def attend(job: Job) -> None:
    files = dict(unpack(sys.stdin.buffer.read(job["archive_bytes"])))
    checker, job["built"] = files.pop("checker", None), json.loads(files.pop("built").content)
    wanted = {name.removeprefix("templates/"): file for name, file in files.items()}
    job["owners"] = [job["node"]]
    # ROOT is below /dev, which can be written even where the image cannot.
    theirs = THEIR_FILES / ROOT.relative_to("/")
    theirs.mkdir()
    try:
        ROOT.symlink_to(theirs)
        tools.prepare(job)
        os.chroot(THEIR_FILES)
        os.chdir("/")
        theirs = ROOT
        folder = templates.bring_up_to_date(wanted, job)
        can_preload = job["libraries"] and not any(Path("/lib").glob("ld-musl-*"))
        if VOIDSTAR.exists() and not can_preload:
            report("doubt", why=f"{VOIDSTAR} hides assertions, but for glibc on amd64")
        replaces_voidstar = VOIDSTAR.exists() and can_preload
        report("prepared", templates=str(folder), replaces_voidstar=replaces_voidstar)
        follow_until_told(job, checker)
    finally:
        shutil.rmtree(theirs, ignore_errors=True)
