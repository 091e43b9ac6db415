"""Compares topo with Docker and with tar and crane, from real binaries to a loopback registry."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from measuring import MEGABYTE, PROJECT, TOPO, Sample, Target, peak, run, seconds

CRANE = str(PROJECT / ".tools/bin/crane")
FASTEST_DOCKER = "docker, fastest"
CASES = ["cold", "nothing changed", "topology changed", "mongos changed"]
TOPOLOGY = "services:\n  node: {count: %d, image: topo-bench, command: [mongod]}\n"


class Registry:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port: int = spare.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        self.folder = folder

    def measure(self, action: Callable[[], Sample]) -> Sample:
        before = self.uploads()
        # Otherwise one tool would pay for writing back what another left in the page cache.
        os.sync()
        sample = action()
        new = self.uploads()[len(before) :]
        blobs = self.folder / "docker/registry/v2/blobs/sha256"
        sample.uploads = len(new)
        sample.uploaded_bytes = sum(
            (blobs / blob[:2] / blob / "data").stat().st_size for blob in new
        )
        return sample

    def uploads(self) -> list[str]:
        upload = r'"PUT /v2/\S+/blobs/uploads/\S+digest=sha256%3A(\w+)\S* HTTP/1.1" 201'
        return re.findall(upload, (self.folder / "log").read_text())


@contextmanager
def fresh_registry(work: Path) -> Iterator[Registry]:
    with tempfile.TemporaryDirectory(dir=work) as name:
        registry, config = Registry(Path(name)), Path(name) / "config.yml"
        storage = {"filesystem": {"rootdirectory": name}}
        settings = {"storage": storage, "http": {"addr": registry.host}, "log": {"level": "error"}}
        config.write_text(json.dumps({"version": "0.1", **settings}))
        with (registry.folder / "log").open("w") as log:
            server = subprocess.Popen(["docker-registry", "serve", config], stdout=log, stderr=log)
        try:
            for _ in range(100):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", registry.port)) == 0:
                        break
                time.sleep(0.1)
            yield registry
        finally:
            server.kill()
            server.wait()


def find_buildkit() -> list[str]:
    """A recent client needs the buildx plugin for BuildKit, and an older one has it built in."""
    for folder in os.get_exec_path():
        client = ["env", "DOCKER_BUILDKIT=1", f"{folder}/docker"]
        usage = subprocess.run([*client, "build", "--help"], capture_output=True, text=True)
        if "--secret" in usage.stdout:
            return client
    sys.exit("no docker on PATH can build with BuildKit; install the buildx plugin")


def make_payload(work: Path) -> None:
    """mongod, mongos and their libraries, as a tree that runs."""
    packages, tree = work / "packages", work / "payload/tree"
    install = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
    run(work, [*install, f"--prefix={packages}", "mongodb=8.0.23", "sysroot_linux-64=2.34"])
    sources = {"bin": "bin/mongo[ds]", "lib": "lib/*.so*", "lib64": "x86_64-*/sysroot/lib64/*.so*"}
    for name, pattern in sources.items():
        (tree / name).mkdir(parents=True)
        for path in packages.glob(pattern):
            shutil.copy(path, tree / name, follow_symlinks=False)
    shutil.rmtree(packages)
    (work / "payload/Dockerfile").write_text("FROM scratch\nCOPY tree /\n")
    write_recipe(work, {"/": "tree"})


def write_recipe(work: Path, files: dict[str, str]) -> None:
    recipe = work / "base_images/topo-bench/image.yml"
    recipe.parent.mkdir(parents=True, exist_ok=True)
    recipe.write_text(
        json.dumps({"files": {at: f"../../payload/{it}" for at, it in files.items()}})
    )


def touch_up(*binaries: Path) -> None:
    """Makes them new to every cache, and leaves them real programs."""
    for binary in binaries:
        with binary.open("ab") as file:
            file.write(os.urandom(16))


def topo(work: Path, host: str) -> Sample:
    return run(work, [TOPO, "build", "bench.yml", "--no-load"], [TOPO, "push", "--registry", host])


def docker(work: Path, host: str, client: list[str]) -> Sample:
    images = {f"{host}/topo-bench": "payload", f"{host}/bench": "build/bench"}
    builds = [[*client, "build", "--tag", name, context] for name, context in images.items()]
    return run(work, *builds, *([*client, "push", name] for name in images))


def fastest_docker(work: Path, host: str, client: list[str]) -> Sample:
    """Only the containerd image store has these settings."""
    images = {f"{host}/topo-bench": "payload", f"{host}/bench": "build/bench"}
    output = "--output=type=image,push=true,compression-level=1,unpack=false"
    return run(work, *([*client, "build", output, "--tag", *image] for image in images.items()))


def crane(work: Path, host: str) -> Sample:
    commands = []
    for name, folder in {"topo-bench": "payload/tree", "bench": "build/bench"}.items():
        commands.append(["tar", "-cf", f"{name}.tar", "-C", folder, "."])
        commands.append(
            [CRANE, "append", "--oci-empty-base", "-f", f"{name}.tar", "-t", f"{host}/{name}"]
        )
    return run(work, *commands)


def build_cache_ids(work: Path) -> set[str]:
    listing = run(work, ["docker", "system", "df", "--verbose", "--format={{json .BuildCache}}"])
    return {entry["ID"].rstrip("*") for entry in json.loads(listing.output) or []}


def forget_builds(work: Path, registry: Registry, cache_before: set[str]) -> None:
    listing = run(work, ["docker", "images", "--quiet", "--all", f"{registry.host}/*"])
    run(work, *(["docker", "rmi", "--force", image] for image in set(listing.stdout.split())))
    for entry in sorted(build_cache_ids(work) - cache_before) * 2:
        run(work, ["docker", "builder", "prune", "--force", "--all", f"--filter=id={entry}"])


def compare(work: Path, rounds: int) -> dict[tuple[str, str], list[Sample]]:
    samples: dict[tuple[str, str], list[Sample]] = {}
    client, binaries = find_buildkit(), work / "payload/tree/bin"
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        shutil.rmtree(work / "cache", ignore_errors=True)
        touch_up(*binaries.iterdir())
        cache_before = build_cache_ids(work)
        with fresh_registry(work) as a, fresh_registry(work) as b, fresh_registry(work) as c:
            # topo goes first, because the others take their config image from its bundle.
            tools: dict[str, tuple[Registry, Callable[[Path, str], Sample]]] = {
                "topo": (a, topo),
                "docker": (b, partial(docker, client=client)),
                "crane": (c, crane),
            }
            for case in CASES:
                nodes = 3 if CASES.index(case) < 2 else 4 + number
                (work / "bench.yml").write_text(TOPOLOGY % nodes)
                if case == "mongos changed":
                    touch_up(binaries / "mongos")
                for name, (registry, tool) in tools.items():
                    sample = registry.measure(partial(tool, work, registry.host))
                    samples.setdefault((case, name), []).append(sample)
            forget_builds(work, b, cache_before)
        if "containerd.snapshotter" in run(work, ["docker", "info"]).stdout:
            touch_up(*binaries.iterdir())
            with fresh_registry(work) as d:
                sample = d.measure(partial(fastest_docker, work, d.host, client))
                samples.setdefault(("cold", FASTEST_DOCKER), []).append(sample)
                forget_builds(work, d, cache_before)
    return samples


def cold_topo(work: Path) -> Sample:
    shutil.rmtree(work / "cache")
    with fresh_registry(work) as registry:
        return registry.measure(lambda: topo(work, registry.host))


def tenfold(work: Path, rounds: int) -> tuple[list[Sample], list[Sample]]:
    """Each copy has other paths, so no layer is shared and all of it is packed and sent."""
    small, large = [], []
    for _ in range(rounds):
        write_recipe(work, {"/": "tree"} | {f"/copy{number}": "tree" for number in range(9)})
        large.append(cold_topo(work))
        write_recipe(work, {"/": "tree"})
        small.append(cold_topo(work))
    return small, large


def config_only_seconds(work: Path, services: int, rounds: int) -> float:
    shards = (services - 4) // 3
    cluster = (
        f"mongodb: {{shards: {shards}, config_servers: 2}}\nnetwork: {{subnet: 10.20.0.0/16}}\n"
    )
    (work / "many.yml").write_text(cluster)
    times = []
    for _ in range(3 * rounds):
        for folder in ("cache", "build/many"):
            shutil.rmtree(work / folder, ignore_errors=True)
        os.sync()
        times.append(run(work, [TOPO, "build", "many.yml", "--config-only", "--no-load"]).seconds)
    return median(times)


def print_comparison(samples: dict[tuple[str, str], list[Sample]]) -> None:
    print("| Case | Tool | Median | Range | Against topo | Blobs | Uploaded | Peak memory |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for (case, tool), taken in samples.items():
        times = [sample.seconds for sample in taken]
        cells = [
            f"{seconds(taken):.2f} s",
            f"{min(times):.2f}-{max(times):.2f}",
            f"{seconds(taken) / seconds(samples[case, 'topo']):.1f}x",
            str(taken[-1].uploads),
            f"{taken[-1].uploaded_bytes / MEGABYTE:.1f} MB",
            "in the daemon" if tool.startswith("docker") else f"{peak(taken):.0f} MB",
        ]
        print(f"| {case} | {tool} | {' | '.join(cells)} |")


def comparison_targets(
    samples: dict[tuple[str, str], list[Sample]],
) -> Iterator[tuple[str, str, bool]]:
    ratios = [
        ("cold", "docker", 10),
        ("cold", FASTEST_DOCKER, 5),
        ("cold", "crane", 5),
        (CASES[1], "docker", 1),
        (CASES[2], "docker", 5),
    ]
    for case, tool, least in ratios:
        if (case, tool) not in samples:
            continue
        ratio = seconds(samples[case, tool]) / seconds(samples[case, "topo"])
        yield f"{case}: at least {least} times {tool}'s speed", f"{ratio:.1f}x", ratio >= least
    cold, unchanged, topology, mongos = (samples[case, "topo"] for case in CASES)
    ratio = cold[-1].uploaded_bytes / samples["cold", "crane"][-1].uploaded_bytes
    yield "cold: no more bytes than crane", f"{ratio:.2f}x", ratio <= 1
    blobs = max(sample.uploads for sample in unchanged)
    yield "nothing changed: no blob uploaded", f"{blobs} blobs", blobs == 0
    size = max(sample.uploaded_bytes for sample in topology)
    is_config = all(sample.uploads == 2 for sample in topology) and size < MEGABYTE
    yield "topology changed: only the config image uploaded", f"{size} bytes", is_config
    packed = {name for sample in mongos for name in re.findall(r"Packing (\S+)", sample.output)}
    sent = max(sample.output.count("Uploading") for sample in mongos)
    result = f"packed {', '.join(sorted(packed))}; {sent} large blob sent"
    yield (
        "mongos changed: mongod neither packed nor sent",
        result,
        (packed, sent) == ({"mongos"}, 1),
    )


def scaling_targets(work: Path, rounds: int) -> Iterator[tuple[str, str, bool]]:
    small, large = tenfold(work, rounds)
    result = f"{peak(small):.0f} MB, {peak(large):.0f} MB"
    yield (
        "peak memory under 150 MB, for the payload and ten times it",
        result,
        peak(small + large) < 150,
    )
    ratio = seconds(large) / seconds(small)
    result = f"{seconds(large):.1f} s against {seconds(small):.2f} s, {ratio:.1f}x"
    yield "ten times the payload: at most 11 times the time", result, ratio <= 11

    few, many = (config_only_seconds(work, services, rounds) for services in (100, 1000))
    result = f"{many:.3f} s against {few:.3f} s, {many / few:.1f}x"
    yield "1,000 services against 100: at most 12 times the time", result, many / few <= 12

    build = [TOPO, "build", "bench.yml"]
    first, again = run(work, build), run(work, build)
    is_spared = "Loading topo-bench" in first.output and "Loading" not in again.output
    yield "an image that Docker has is not sent again", f"{again.seconds:.2f} s", is_spared

    digests = set()
    for cores in (["taskset", "--cpu-list", "0"], []):
        run(work, [TOPO, "clean", "--images"])
        digests.add(run(work, [*cores, *build, "--no-load", "--quiet", "--json"]).output)
    yield (
        f"equal digests on 1 core and {os.cpu_count()}",
        f"{len(digests)} result",
        len(digests) == 1,
    )


def targets(rounds: int) -> list[Target]:
    with tempfile.TemporaryDirectory(dir=PROJECT / "target") as name:
        work = Path(name)
        os.environ["TOPO_CACHE_DIR"] = str(work / "cache")
        make_payload(work)
        files = [path for path in (work / "payload/tree").glob("*/*") if not path.is_symlink()]
        print(f"Payload: {sum(path.stat().st_size for path in files) / MEGABYTE:.0f} MB\n")
        samples = compare(work, rounds)
        print_comparison(samples)
        results = [*comparison_targets(samples), *scaling_targets(work, rounds)]
        return [Target(*result) for result in results]
