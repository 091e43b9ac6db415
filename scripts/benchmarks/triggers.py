"""Times triggers from inside their victim: from its cue to the last moment that it still worked."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measuring import TOPO, Target, run

TOPOLOGY = """\
services:
  n: {count: 2, image: python, command: [python3, /scripts/victim.py, echo]}
  workload: {image: python}
probes: {service: n1, roles: [python3, /scripts/victim.py, roles], role_names: [cue]}
faults: {custom: {command: {inject: [touch, /tmp/hit]}}}
"""
CUES = {
    "output": {"log": "n1 cue"},
    "file": {"log": "n1 cue"},
    "role": {"role": "cue"},
    "assertion": {"assertion": "cue"},
}
FAULTS = ["kill", "pause", "partition", "delay", "power_loss", "disk_stall", "command"]
CASES = [("output", fault) for fault in FAULTS] + [(cue, "pause") for cue in list(CUES)[1:]]
LIMIT_MILLISECONDS = 50


def steps(cue: str, fault: str, number: int) -> list[object]:
    victim = f"python3 /scripts/victim.py {cue} {fault} {number} &>/dev/null &"
    return [
        {"run": {"service": "n1", "exec": ["bash", "-c", victim]}},
        {"inject": {"fault": fault, "target": "trigger", "when": CUES[cue]}},
        {"wait": "400ms"},
        {"heal": "all"},
        {"wait": "300ms"},
    ]


def targets(rounds: int) -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for folder in ("topologies/cued/scripts", "base_images/python"):
            (work / folder).mkdir(parents=True)
        (work / "topologies/cued/topology.yml").write_text(TOPOLOGY)
        (work / "base_images/python/image.yml").write_text("conda: [bash, coreutils, python=3.12]")
        shutil.copy(Path(__file__).with_name("victim.py"), work / "topologies/cued/scripts")
        every = [step for case in CASES for n in range(3 * rounds) for step in steps(*case, n)]
        (work / "s.yml").write_text(json.dumps({"version": 1, "topology": "cued", "steps": every}))
        run(work, [TOPO, "replay", "s.yml"])
        for cue, fault in CASES:
            files = work.glob(f"runs/cued/latest/logs/n1/{cue}-{fault}-*.seconds")
            times = [1000 * float(file.read_text()) for file in files]
            result = f"{median(times):.0f} ms, at worst {max(times):.0f}, in {len(times)}"
            yield Target(f"{fault} on {cue}", result, max(times) <= LIMIT_MILLISECONDS)
