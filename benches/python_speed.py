"""What the Python package costs beside the command. Run it where an optimised wheel and pandas are installed.

Times are CPU seconds. The sides of a ratio take turns, so a busy machine slows them alike.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import packetloom

FAT_TREE = {"topology.kind": "fat-tree", "topology.radix": 16, "preset": "roce"}
RUNS: dict[str, dict[str, object]] = {
    "permutation": {**FAT_TREE, "job.pattern": "permutation", "job.size": "8MiB"},
    "allreduce": {**FAT_TREE, "job.collective": "allreduce", "job.count": 32, "job.gpus": 32, "job.size": "8MiB"},
}
MILLION_FLOWS = {**FAT_TREE, "job.pattern": "poisson", "job.size": "4KiB", "job.load": 0.2, "job.duration": "410us"}


def first_fit(request: packetloom.Request, cluster: packetloom.Cluster) -> list[int] | None:
    """Decide as the built-in `first-fit` does."""
    if request.gpus <= cluster.server_gpus:
        hosts = cluster.idle_hosts()[:1] + cluster.used_hosts(request.gpus)
        return cluster.take_from(min(hosts), request.gpus) if hosts else None
    return cluster.take(cluster.idle_hosts(), request.gpus)


def cpu_seconds(work: Callable[[], object]) -> float:
    def so_far() -> float:
        usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = so_far()
    work()
    return so_far() - before


def race(title: str, sides: dict[str, Callable[[], object]], rounds: int) -> None:
    """Print each side's median time, and the median of its ratio to the first side in the same round."""
    times = [[cpu_seconds(work) for work in sides.values()] for _ in range(rounds)]
    print(title)
    for index, name in enumerate(sides):
        ratios = [row[index] / row[0] for row in times]
        median = statistics.median(row[index] for row in times)
        print(f"  {name:<24}{median:7.2f} s {statistics.median(ratios):6.3f}x ({min(ratios):.3f} to {max(ratios):.3f})")


def time_run(name: str, command: str, rounds: int) -> None:
    words = [command, "run", "--json", "--threads=1", *(f"--set={key}={it}" for key, it in RUNS[name].items())]

    def stored() -> None:
        with tempfile.TemporaryDirectory() as out:
            subprocess.run([*words, "--out", out], check=True, capture_output=True)

    sides: dict[str, Callable[[], object]] = {
        "command": lambda: subprocess.run(words, check=True, capture_output=True),
        "command with --out": stored,
        "Python": lambda: packetloom.run(set=RUNS[name], threads=1),
        "Python with out=False": lambda: packetloom.run(set=RUNS[name], threads=1, out=False),
    }
    race(name, sides, rounds)


def time_flows(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        count = len(packetloom.run(set=MILLION_FLOWS, threads=1, out=out).flows)
        race(f"{count} flows", {"to a DataFrame": lambda: packetloom.open(out).flows}, rounds)


def time_policy(rounds: int) -> None:
    results: dict[object, packetloom.Result] = {}

    def replay(policy: str | Callable[..., list[int] | None]) -> Callable[[], None]:
        def work() -> None:
            log = "acme:jobs=25000"
            results[policy] = packetloom.replay(
                log, scenario="example:replay", policy=policy, fidelity="flow", threads=1
            )

        return work

    race("25,000 jobs", {"first-fit": replay("first-fit"), "its copy in Python": replay(first_fit)}, rounds)
    if not results["first-fit"].jobs.equals(results[first_fit].jobs):
        sys.exit("the two policies placed the jobs differently")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(RUNS)}, flows and policy; by default all")
    parser.add_argument("--command", default=str(Path(sys.executable).with_name("packetloom")), help="to race with")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", packetloom.InputWarning)
    for part in arguments.parts or [*RUNS, "flows", "policy"]:
        if part in RUNS:
            time_run(part, arguments.command, arguments.rounds)
        else:
            {"flows": time_flows, "policy": time_policy}[part](arguments.rounds)


if __name__ == "__main__":
    main()
