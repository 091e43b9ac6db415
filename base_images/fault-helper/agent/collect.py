"""Prints every SDK message of a run, each request to stop faults and each arrival at a point.

The SDKs truncate their output file when a process starts. So each such path is leased: the kernel
holds back whoever opens it until we have set that file aside for them and put a new one in place.
"""

import contextlib
import fcntl
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, BinaryIO

Job = dict[str, Any]

ROOT = Path("/topo")
REQUESTS = ROOT / "stop/requests"
ARRIVALS = ROOT / "points/.arrivals"
POLL_SECONDS = 0.1
STOP_FAULTS = f"""#!/bin/sh
# Asks topo to stop faults for $1 seconds, and returns once they have stopped.
read -r token </proc/sys/kernel/random/uuid
echo "$token $1" >>{REQUESTS}
tries=0
while [ ! -e "{REQUESTS.parent}/$token" ] && [ $((tries += 1)) -le 600 ]; do sleep 0.1; done
"""
HOOK = f"""#!/bin/sh
# Waits at the point $1 for as long as a schedule holds it there. Exits 1 if it is to fail.
case $1 in */*) mark=${{1%%/*}}+${{1#*/}} ;; *) mark=$1 ;; esac
[ -s "$TOPO_POINTS/$mark" ] || exit 0
read -r token </proc/sys/kernel/random/uuid
echo "$token ${{TOPO_POINTS##*/}} $1" >>{ARRIVALS}
until [ -s "{ARRIVALS.parent}/$token" ]; do sleep 0.1; done
read -r code <"{ARRIVALS.parent}/$token"
exit "$code"
"""


def lease(name: str) -> int:
    spare = ROOT / "open" / f".{name}"
    descriptor = os.open(spare, os.O_RDONLY | os.O_CREAT)
    os.fchmod(descriptor, 0o666)
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGRTMIN)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    return descriptor


def hand_out_files(names: dict[int, str]) -> None:
    # A rootless engine does not allow this, and then the race for a file is only closer.
    with contextlib.suppress(PermissionError):
        os.nice(-20)
    for number in itertools.count():
        # For a lease, the field that Python calls si_status holds the descriptor.
        descriptor = signal.sigwaitinfo([signal.SIGRTMIN]).si_status
        name = names.pop(descriptor)
        names[lease(name)] = name
        os.link(ROOT / "open" / name, ROOT / "sdk" / name / f"{number}.process")
        os.rename(ROOT / "open" / f".{name}", ROOT / "open" / name)
        os.close(descriptor)


def has_writer(file: BinaryIO) -> bool:
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return True
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def report_new_lines(files: dict[Path, BinaryIO]) -> None:
    for path in [*ROOT.glob("sdk/*/*"), REQUESTS, ARRIVALS]:
        if path not in files:
            files[path] = path.open("rb")
        file = files[path]
        # A service's own files stay, since topo also looks there for setup_complete.
        is_finished = path.parent.name.startswith("+") and not has_writer(file)
        for line in file.readlines():
            if not line.endswith(b"\n"):
                file.seek(-len(line), os.SEEK_CUR)
                break
            origin = ("/" if path in (REQUESTS, ARRIVALS) else "") + path.parent.name
            print(json.dumps({"origin": origin, "line": line.decode(errors="replace")}))
        if is_finished:
            files.pop(path).close()
            path.unlink()
    sys.stdout.flush()


def prepare(job: Job) -> dict[int, str]:
    for folder in ("open", "stop", "clock", "points", "tools"):
        (ROOT / folder).mkdir(exist_ok=True)
    for inbox in (REQUESTS, ARRIVALS):
        inbox.touch()
        inbox.chmod(0o666)
    for name, script in {"stop_faults": STOP_FAULTS, "hook": HOOK}.items():
        (ROOT / "tools" / name).write_text(script)
        (ROOT / "tools" / name).chmod(0o755)
    if job["clocks"]:
        source, library = Path(__file__).with_name("clock.c"), ROOT / "tools/topo_clock.so"
        subprocess.run(["tcc", "-shared", "-nostdlib", "-o", library, source], check=True)
    names = {}
    for name in job["origins"]:
        (ROOT / "sdk" / name).mkdir(exist_ok=True)
        (ROOT / "clock" / name).write_text("0\n")
        names[lease(name)] = name
        os.rename(ROOT / "open" / f".{name}", ROOT / "open" / name)
    return names


def collect(job: Job) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGTERM, signal.SIGIO])
    # Docker 29 starts a container with room for only 1,024 open files.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    prepared, announce = os.pipe()
    # A process of its own, so that nothing delays it: two openers that beat it share a file.
    if os.fork() == 0:
        names = prepare(job)
        os.write(announce, b"!")
        hand_out_files(names)
    os.close(announce)
    if not os.read(prepared, 1):
        sys.exit("cannot lease files in the run's volume")
    print("ready", flush=True)
    files: dict[Path, BinaryIO] = {}
    while signal.SIGTERM not in signal.sigpending():
        if os.waitpid(-1, os.WNOHANG)[0]:
            sys.exit("the process that hands out SDK files has died")
        report_new_lines(files)
        time.sleep(POLL_SECONDS)
    report_new_lines(files)
