"""Makes what a run's containers find in their shared volume: folders, scripts and libraries."""

import hashlib
import os
import struct
import subprocess
from pathlib import Path
from typing import Any

Job = dict[str, Any]

ROOT = Path(os.environ["TOPO_FOLDER"])
REQUESTS = ROOT / "stop/requests"
ARRIVALS = ROOT / "points/.arrivals"
VOIDSTAR = Path("/usr/lib/libvoidstar.so")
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
# How many static programs of a service can start at once, and each have a leased path to itself.
SLOTS = 32
# The further ones that topo gives to the commands that it starts.
COMMAND_SLOTS = 16
STACK_SEGMENT, READ_AND_WRITE = 0x6474E551, 6


def compile_library(source: str, library: Path, *options: str) -> None:
    command = ["tcc", "-shared", "-nostdlib", *options, "-o", str(library)]
    subprocess.run([*command, Path(__file__).with_name(source)], check=True)
    # tcc leaves out the header that forgoes an executable stack, without which glibc 2.41
    # refuses to load a library. So the headers are written again at the end, with that one.
    image = bytearray(library.read_bytes())
    (start,), (size, count) = (
        struct.unpack_from("Q", image, 32),
        struct.unpack_from("HH", image, 54),
    )
    headers = image[start : start + size * count]
    image += bytes(-len(image) % 8)
    struct.pack_into("Q", image, 32, len(image))
    struct.pack_into("H", image, 56, count + 1)
    library.write_bytes(image + headers + struct.pack("II48x", STACK_SEGMENT, READ_AND_WRITE))


def make_shared(path: Path) -> None:
    """Containers may run as any user."""
    path.touch()
    path.chmod(0o666)


def prepare(job: Job) -> None:
    nodes = job["owners"]
    for name in ("open", "stop", "clock", "points", "tools/voidstar"):
        (ROOT / name).mkdir(parents=True, exist_ok=True)
    for name in (
        "histories",
        *(f"{kind}/{node}" for kind in ("sdk", "messages") for node in nodes),
    ):
        (ROOT / name).mkdir(parents=True, exist_ok=True)
        (ROOT / name).chmod(0o777)
    for inbox in (REQUESTS, ARRIVALS):
        make_shared(inbox)
    scripts = {"stop_faults": STOP_FAULTS, "no_faults": "#!/bin/sh\n", "hook": HOOK}
    for name, script in scripts.items():
        (ROOT / "tools" / name).write_text(script)
        (ROOT / "tools" / name).chmod(0o755)
    for node in nodes:
        (ROOT / "clock" / node).write_text("0\n")
        make_shared(ROOT / "sdk" / node / "sdk.jsonl")
        for name in ("library", ".count", ".turns", ".edges"):
            make_shared(ROOT / "messages" / node / name)
    if not job["libraries"]:
        return
    compile_library("clock.c", ROOT / "tools/topo_clock.so")
    compile_library("open.c", ROOT / "tools/topo_open.so", f"-DSLOTS={SLOTS}", f'-DROOT="{ROOT}"')
    for node in nodes:
        seed = hashlib.sha256(f"{job['seed']} {node}".encode()).hexdigest()[:16]
        options = f'-DFOLDER="{ROOT}/messages/{node}"', f"-DSEED=0x{seed}UL"
        # By this name, a copy that is preloaded answers for the one that an image has.
        name = f"-Wl,-soname={VOIDSTAR}"
        coverage = f"-DCOVERAGE={int(job.get('coverage', False))}"
        compile_library("voidstar.c", ROOT / "tools/voidstar" / node, name, coverage, *options)
