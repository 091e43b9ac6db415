"""Times the commands on small and large inputs, to show what grows faster than its job."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import MEGABYTE, PROJECT, TOPO, run

TOPOLOGY = """\
network: {subnet: 10.29.0.0/16}
services:
  large: {count: %d, image: shell, command: [sleep, infinity]}
  workload: {image: shell, compose: {container_name: large-workload}}
test_composer: [t]
"""
# Half goes to a log file, and half to the container's own output.
LOGGING = """
lines() { yes "2027-01-01T00:00:00.000Z $(printf '%%0174d' 0)" | head -c %d; }
lines >/var/log/workload/large.log; lines >/proc/1/fd/1
"""
Case = tuple[str, int, list[str], list[str]]


def history(operations: int) -> Iterator[object]:
    yield {
        "process": "topo",
        "type": "info",
        "f": "declare",
        "value": {"version": 1, "model": "cas-register"},
    }
    for number in range(operations):
        pair, is_read = divmod(number, 2)
        event = {"process": number % 10, "f": "read" if is_read else "write", "key": pair % 100}
        yield event | {"type": "invoke", "value": None if is_read else pair, "time": 2000 * number}
        yield event | {"type": "ok", "value": pair, "time": 2000 * number + 1000}


def cases(work: Path) -> Iterator[Case]:
    """Each with its nodes, its test commands' texts, and what to time."""
    loop = ["up", "ps", "exec workload true", "run t/parallel_driver_0", "logs", "down -v"]
    for nodes in (5, 50):
        yield (
            f"{nodes} nodes",
            nodes,
            [""],
            ["plan large", "lint large", "build large", *loop, "smoke"],
        )
    for count in (50, 500):
        timed = ["lint large", "build large", "up", "run t/parallel_driver_0", "down -v", "smoke"]
        yield f"{count} commands", 1, [""] * count, [*timed, "test --duration=1s --faults=none"]
    for size in (100, 1000):
        yield f"{size} MB of logs", 1, [LOGGING % (size * MEGABYTE // 2)], ["smoke", "report large"]
    for count in (100_000, 1_000_000):
        with (work / "topologies/large/scripts/h.jsonl").open("w") as file:
            file.writelines(json.dumps(event) + "\n" for event in history(count))
        check = "check history runs/large/latest --report=page.html"
        timed = ["smoke", "report large", check, "history runs/large/latest key 7"]
        yield f"{count:,} operations", 1, ["cp /scripts/h.jsonl $TOPO_HISTORIES"], timed


def write_setup(work: Path, nodes: int, commands: list[str]) -> None:
    (work / "topologies/large/topology.yml").write_text(TOPOLOGY % nodes)
    for old in (work / "test_composer/t").iterdir():
        old.unlink()
    for number, text in enumerate(commands):
        path = work / f"test_composer/t/parallel_driver_{number}"
        path.write_text(f"#!/bin/bash\n{text}\n")
        path.chmod(0o755)


def print_times() -> None:
    with tempfile.TemporaryDirectory(dir=PROJECT / "target") as name:
        work = Path(name)
        os.environ["TOPO_CACHE_DIR"] = str(work / "cache")
        for folder in ("topologies/large/scripts", "test_composer/t", "base_images/shell"):
            (work / folder).mkdir(parents=True)
        (work / "base_images/shell/image.yml").write_text("conda: [bash, coreutils, grep, sed]")
        write_setup(work, 1, [""])
        run(work, [TOPO, "smoke", "large"])
        print("| Input | Seconds | Peak memory |\n|---|---|--:|")
        try:
            for what, nodes, commands, timed in cases(work):
                write_setup(work, nodes, commands)
                samples = {line.split()[0]: run(work, [TOPO, *line.split()]) for line in timed}
                cells = ", ".join(f"`{name}` {it.seconds:.2f}" for name, it in samples.items())
                most = max(sample.peak_bytes for sample in samples.values()) / MEGABYTE
                print(f"| {what} | {cells} | {most:.0f} MB |", flush=True)
        finally:
            run(work, [TOPO, "down", "large", "--volumes"], [TOPO, "clean", "--images"])
