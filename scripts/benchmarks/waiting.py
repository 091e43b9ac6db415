"""What a user waits for, with this topo and an earlier one taking turns."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from measuring import PROJECT, TOPO, Sample, Target, run

COMMAND = "basic_js_commands/parallel_driver_mongod_find.sh"


class Side:
    """One topo, with a working folder and a cache of its own."""

    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder, self.cache = program, folder, folder / "cache"
        self.images: list[dict[str, Any]] = []
        folder.mkdir()
        self("init", "sharded_cluster", "--all")

    def __call__(self, *arguments: str) -> Sample:
        return run(self.folder, ["env", f"TOPO_CACHE_DIR={self.cache}", self.program, *arguments])

    def unload(self) -> None:
        # An earlier topo leaves its images without a name in the containerd store.
        for image in self.images:
            for name in (f"{image['name']}:{image['tag']}", image["digest"]):
                subprocess.run(["docker", "rmi", name], capture_output=True)

    def cold_build(self) -> float:
        self.unload()
        shutil.rmtree(self.cache, ignore_errors=True)
        subprocess.run("sync", check=True)
        sample = self("build", "sharded_cluster", "--json")
        self.images = json.loads(sample.stdout)["images"]
        return sample.seconds

    def mebibytes(self, image: str) -> float:
        rows = self("build", "sharded_cluster", "--no-load").stdout.splitlines()
        return next(float(row.split()[-2]) for row in rows if row.strip().startswith(f"{image}:"))

    def smoke(self, name: str) -> float:
        return self("smoke", name).seconds

    def edit(self) -> None:
        with (self.folder / "test_composer" / COMMAND).open("a") as command:
            command.write("# edited\n")

    def later_start(self) -> float:
        """From a timeline's turn to its first command."""
        templates = "--template=register,set,bank"
        self("test", "replica_set", templates, "--faults=none", "--duration=24s")
        results = json.loads((self.folder / "runs/replica_set/latest/results.json").read_text())
        return float(
            median(
                min(command["start"] for command in timeline["commands"]) - timeline["start"]
                for timeline in results["timelines"][1:]
            )
        )


@contextmanager
def both_sides(baseline: Path) -> Iterator[tuple[Side, Side]]:
    with tempfile.TemporaryDirectory(dir=PROJECT / "target") as name:
        sides = Side(TOPO, Path(name, "now")), Side(str(baseline), Path(name, "before"))
        try:
            yield sides
        finally:
            for side in sides:
                side("clean", "--images")
                side.unload()


def compare(
    what: str, share: float, measure: Callable[[Side], float], sides: tuple[Side, Side], rounds: int
) -> Target:
    pairs = [[measure(side) for side in sides] for _ in range(rounds)]
    now, before = (median(column) for column in zip(*pairs, strict=True))
    result = f"{now:.2f} against {before:.2f}: {now / before:.2f}"
    return Target(f"{what}: at most {share:.2f} of the baseline", result, now <= share * before)


def building_targets(rounds: int, baseline: Path) -> Iterator[Target]:
    with both_sides(baseline) as sides:
        for side in sides:
            # This downloads the packages.
            side.cold_build()
        yield compare("cold build and load, s", 1 / 2, Side.cold_build, sides, rounds)
        yield compare(
            "mongo-binaries, MiB", 3 / 4, lambda it: it.mebibytes("mongo-binaries"), sides, 1
        )
        yield compare("workload, MiB", 3 / 4, lambda it: it.mebibytes("workload"), sides, 1)


def edit_and_run(now: Side, before: Side, rounds: int) -> Target:
    def overhead() -> float:
        now.edit()
        sample = now("run", COMMAND, "--json")
        return sample.seconds - float(json.loads(sample.stdout)["seconds"])

    try:
        now("up", "sharded_cluster")
        now("run", "basic_js_commands/first_prepare_collection.sh")
        extra = median(overhead() for _ in range(3 * rounds))
    finally:
        now("down", "sharded_cluster", "--volumes")
    before.edit()
    smoke = before("smoke", "sharded_cluster").seconds
    result = f"{extra:.2f}; the baseline needs a smoke test of {smoke:.2f}"
    return Target("edit a command and see it run: under 1 s beyond its own time", result, extra < 1)


def running_targets(rounds: int, baseline: Path) -> Iterator[Target]:
    with both_sides(baseline) as sides:
        for side in sides:
            side("build", "sharded_cluster")
            side("smoke", "replica_set")
        for name in ("replica_set", "sharded_cluster"):
            yield compare(f"smoke {name}, s", 1 / 2, partial(Side.smoke, name=name), sides, rounds)
        yield compare("starting a later timeline, s", 1 / 3, Side.later_start, sides, 1)
        yield edit_and_run(*sides, rounds)
