"""Attends one test command in a container that is not part of a run, and so has no collector.

topo sends an archive of the templates, and later a line once the command has ended. If its input
ends without that line, topo is gone or has given up, and the command is killed.
"""

import os
import select
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import processes
import templates
import tools
from collect import POLL_SECONDS, Collector, report, start_leasing
from tools import ROOT, VOIDSTAR

Job = dict[str, Any]

# This container shares the other's processes, and so sees its files.
THEIR_FILES = Path("/proc/1/root")
LEAST_FREE_BYTES = 64 << 10


def user_id(user: str) -> int:
    name = user.partition(":")[0]
    if name.isdigit() or not name:
        return int(name or 0)
    entries = (line.split(":") for line in Path("/etc/passwd").read_text().splitlines())
    return next((int(entry[2]) for entry in entries if entry[0] == name), 0)


def follow_until_told(job: Job) -> None:
    (node,) = job["owners"]
    openings, leaser = start_leasing(job | {"owners": {node: user_id(job["user"])}})
    collector, was_full = Collector(job, openings, None), False
    try:
        print("ready", flush=True)
        is_over = False
        while not is_over:
            is_over = bool(select.select([sys.stdin], [], [], POLL_SECONDS)[0])
            was_full |= shutil.disk_usage(ROOT).free < LEAST_FREE_BYTES
            collector.look()
        if not sys.stdin.buffer.readline():
            processes.kill_commands(job)
        if was_full:
            report("lost", node=node, why="its messages filled /dev")
        collector.finish()
        sys.stdout.flush()
    finally:
        os.kill(leaser, signal.SIGKILL)
        os.wait()


def attend(job: Job) -> None:
    archive = sys.stdin.buffer.read(job["archive_bytes"])
    # ROOT is below /dev, which can be written even where the image cannot.
    theirs = THEIR_FILES / ROOT.relative_to("/")
    theirs.mkdir()
    try:
        ROOT.symlink_to(theirs)
        tools.prepare(job)
        os.chroot(THEIR_FILES)
        os.chdir("/")
        theirs = ROOT
        folder = templates.bring_up_to_date(archive, job["created"], job["knows_all_files"])
        has_musl = any(Path("/lib").glob("ld-musl-*"))
        can_preload = job["libraries"] and not has_musl
        if VOIDSTAR.exists() and not can_preload:
            why = f"its image has {VOIDSTAR}, which topo can replace here only under glibc on amd64"
            report("lost", node=next(iter(job["owners"])), why=why)
        replaces_voidstar = VOIDSTAR.exists() and can_preload
        report("prepared", templates=str(folder), replaces_voidstar=replaces_voidstar)
        follow_until_told(job)
    finally:
        shutil.rmtree(theirs, ignore_errors=True)
