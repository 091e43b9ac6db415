"""What every benchmark uses: the programs, and the timing of commands."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parent.parent.parent
TOPO = str(PROJECT / "target/release/topo")
MEGABYTE = 1_000_000


class Target(NamedTuple):
    what: str
    result: str
    is_met: bool


@dataclass
class Sample:
    seconds: float = 0
    peak_bytes: int = 0
    output: str = ""
    stdout: str = ""
    uploads: int = 0
    uploaded_bytes: int = 0


def run(folder: Path, *commands: list[str]) -> Sample:
    """Runs the commands one after another. The peak is that of the hungriest process."""
    sample = Sample()
    for command in commands:
        started = time.perf_counter()
        # GNU time is small; a child of Python would start with Python's own peak.
        measured = ["time", "--format=%M", f"--output={folder}/peak", *command]
        done = subprocess.run(measured, cwd=folder, capture_output=True, text=True)
        sample.seconds += time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        sample.output += done.stdout + done.stderr
        sample.stdout += done.stdout
        sample.peak_bytes = max(sample.peak_bytes, int((folder / "peak").read_text()) * 1024)
    return sample


def seconds(samples: list[Sample]) -> float:
    return median(sample.seconds for sample in samples)


def peak(samples: list[Sample]) -> float:
    return max(sample.peak_bytes for sample in samples) / MEGABYTE
