#!/usr/bin/env python3
"""Measures the tables of the placement studies, and writes them into the manual.

make.py policies LOG HOSTS    docs/studies/policies-compared.md
make.py crossing              docs/studies/placement-and-routing.md
make.py scaling LOG HOSTS     the check on scaled iterations in docs/models/scheduling.md
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Options = argparse.Namespace
Arguments = Sequence[str | Path]
Json = dict[str, Any]
Job = dict[str, str]

POLICIES = {
    "`slurm-tree`": ["placement.policy=slurm-tree"],
    "`torbinpack`": ["placement.policy=torbinpack"],
    "`torbinpack`, `fewest_shared = false`": [
        "placement.policy=torbinpack",
        "placement.torbinpack.fewest_shared=false",
    ],
    "`torbinpack`, `hash_aware = true`": [
        "placement.policy=torbinpack",
        "placement.torbinpack.hash_aware=true",
    ],
    "`slurm-block`": ["placement.policy=slurm-block"],
    "`first-fit`": ["placement.policy=first-fit"],
    "`spread`": ["placement.policy=spread"],
    "`random`": ["placement.policy=random"],
}
# Each column's field, the factor that gives its unit, and its decimals.
COLUMNS = {
    "mean slowdown": ("mean_network_slowdown", 1, 3),
    "p99 slowdown": ("p99_network_slowdown", 1, 2),
    "by GPU time": ("gpu_weighted_network_slowdown", 1, 3),
    "completion, h": ("mean_jct_s", 1 / 3600, 2),
    "racks per job": ("mean_racks_per_job", 1, 2),
    "shared racks": ("mean_shared_racks", 1, 2),
}
TOPOLOGIES = {
    "fat tree, 2.5:1": "fat-tree:radix=10,oversubscription=2.5",
    "Dragonfly+": "dragonfly-plus:radix=8,groups=16",
    "Slim Fly": "slimfly:q=5,hosts_per_router=5",
    "Zettafly": "zettafly:radix=8,regions=4",
}
ROUTINGS = {
    "ECMP": ["routing.balance=ecmp"],
    "even split": ["routing.balance=spray"],
    "Valiant": ["routing.balance=spray", "routing.paths=valiant"],
    "optimal": ["routing.balance=optimal"],
}
PLACEMENTS = ["random", "first-fit", "torbinpack", "optimal"]
# Between servers this sends what a ring does, and its demands take an eighth of the time to find.
TRAFFIC = ["replay.traffic.collective=allreduce", "replay.traffic.algorithm=hierarchical"]


def policies(args: Options) -> None:
    settings = [f"topology.file={args.hosts}", f"replay.log={args.log}", "replay.fidelity=flow", *TRAFFIC]
    with tempfile.TemporaryDirectory() as folder:
        scenarios = [variant(folder, index, own) for index, own in enumerate(POLICIES.values())]
        metrics = [f"--metric={field}" for field, _, _ in COLUMNS.values()]
        rows = compare(args, "replay", [*scenarios, *metrics], settings)
    lines = []
    for policy, row in zip(POLICIES, rows):
        found = row["metrics"]
        cells = [interval(found[field], factor, digits) for field, factor, digits in COLUMNS.values()]
        changes = [change(found[field]) for field in ("mean_network_slowdown", "gpu_weighted_network_slowdown")]
        lines.append([policy, *cells, *changes])
    publish("studies/policies-compared.md", "logged", ["policy", *COLUMNS, "Δ mean", "Δ by GPU time"], lines)


def variant(folder: str, index: int, settings: list[str]) -> Path:
    """scenarios/host-table.toml with another [placement]."""
    text = re.sub(r"\[placement\]\n[^\[]*", "", (ROOT / "scenarios/host-table.toml").read_text())
    pairs = (setting.split("=") for setting in settings)
    keys = "".join(f"{key} = {value if value in ('true', 'false') else repr(value)}\n" for key, value in pairs)
    path = Path(folder) / f"{index}.toml"
    path.write_text(keys + text)
    return path


def crossing(args: Options) -> None:
    lines = []
    for name, topology in TOPOLOGIES.items():
        arguments: list[str | Path] = [
            ROOT / "scenarios/crossing.toml",
            f"--topology={topology}",
            "--metric=uplinks.max",
        ]
        arguments += ["--vary=placement.policy=" + ",".join(PLACEMENTS)]
        for routing, settings in ROUTINGS.items():
            rows = [row["metrics"] for row in compare(args, "loads", arguments, settings)]
            cells = [interval(row["uplinks.max"], 1, 2) for row in rows]
            lines.append([name, routing, *cells])
    headings = ["topology", "routing", "`random`", "`first-fit`", "`torbinpack`", "best found"]
    publish("studies/placement-and-routing.md", "loads", headings, lines)


def scaling(args: Options) -> None:
    scenario: Arguments = ["--scenario", ROOT / "scenarios/host-table.toml"]
    common = [f"topology.file={args.hosts}", *TRAFFIC]
    lines: list[list[str]] = []
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["replay", args.log, *scenario, "--fidelity=flow", "--out", folder]
        packetloom(args, arguments, common + ["placement.policy=first-fit"])
        with open(Path(folder) / "jobs.csv") as file:
            jobs = list(csv.DictReader(file))
        for pair in contended_pairs(jobs, args.hosts):
            log = Path(folder) / "pair.csv"
            rows = "".join(f'0,{job["gpus"]},100,"{job["hosts"]}"\n' for job in pair)
            log.write_text("arrival_s,gpus,duration_s,hosts\n" + rows)
            settings = common + ["placement.policy=as-logged"]
            short, long = (measured(args, [log, *scenario], settings, time) for time in ("100us", "1600us"))
            if short and long and len(lines) < 3:
                differences = ", ".join(f"{a / b - 1:+.1%}" for a, b in zip(short, long))
                lines.append([" and ".join(job["gpus"] for job in pair), differences])
            if len(lines) == 3:
                break
    headings = ["GPUs of the jobs", "time at 100 µs against 1,600 µs, for each job"]
    publish("models/scheduling.md", "scaling", headings, lines)


def contended_pairs(jobs: list[Job], hosts: str) -> Iterator[tuple[Job, Job]]:
    """Pairs of jobs, each of other sizes than the last, that span racks and met in one."""
    with open(hosts) as file:
        rack_of = {row[0]: tuple(row[1:]) for row in csv.reader(file)}
    crossing_jobs = [job for job in jobs if int(job["racks"]) > 1]
    racks = [{rack_of[host] for host in job["hosts"].split(",")} for job in crossing_jobs]
    seen = set()
    for later, job in enumerate(crossing_jobs):
        for earlier, other in enumerate(crossing_jobs[:later]):
            sizes = frozenset((job["gpus"], other["gpus"]))
            overlap = float(other["finish_s"]) > float(job["start_s"])
            if overlap and racks[later] & racks[earlier] and sizes not in seen:
                seen.add(sizes)
                yield other, job


def measured(args: Options, arguments: Arguments, settings: list[str], iteration_time: str) -> list[float] | None:
    """The packet-level times of the two jobs together, or None if they share no link."""
    with tempfile.TemporaryDirectory() as cache:
        arguments = ["replay", *arguments, "--fidelity=packet", "--cache", cache]
        packetloom(args, arguments, settings + [f"replay.iteration_time={iteration_time}"])
        entries = (json.loads(path.read_text())["seconds"] for path in Path(cache).glob("*.json"))
        return next((seconds for seconds in entries if len(seconds) == 2), None)


def compare(args: Options, command: str, arguments: Arguments, settings: list[str]) -> list[Json]:
    arguments = ["compare", f"--command={command}", f"--seeds={args.seeds}", *arguments]
    return list(packetloom(args, arguments, settings)["rows"])


def packetloom(args: Options, arguments: Arguments, settings: list[str]) -> Json:
    command = [args.binary, *arguments, "--json", *(f"--set={setting}" for setting in settings)]
    threads = [f"--threads={args.threads}"] if args.threads else []
    done = subprocess.run(command + threads, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return dict(json.loads(done.stdout))


def interval(estimate: Json, factor: float, digits: int) -> str:
    mean, half = (f"{estimate[key] * factor:.{digits}f}" for key in ("mean", "ci95"))
    return mean if float(half) == 0 else f"{mean} ± {half}"


def change(estimate: Json) -> str:
    if not estimate.get("delta"):
        return ""
    return f"{estimate['delta']:+.3f} ± {estimate['delta_ci95']:.3f}"


def publish(page: str, name: str, headings: list[str], lines: list[list[str]]) -> None:
    """Replaces the table that follows `<!-- name -->` on a page of the manual."""
    rows = [headings, ["---"] * len(headings), *lines]
    table = "".join("| " + " | ".join(row) + " |\n" for row in rows)
    path, marker = ROOT / "docs" / page, f"<!-- {name} -->\n"
    path.write_text(re.sub(marker + r"(\|.*\n)*", lambda _: marker + table, path.read_text()))
    print(table, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    studies = {study.__name__: study for study in (policies, crossing, scaling)}
    parser.add_argument("study", choices=studies)
    parser.add_argument("log", nargs="?", help="a job log")
    parser.add_argument("hosts", nargs="?", help="a table of host locations")
    parser.add_argument("--binary", default=ROOT / "target/release/packetloom")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    if args.study != "crossing" and not args.hosts:
        parser.error(f"{args.study} needs a job log and a table of host locations")
    if args.seeds < 2:
        parser.error("an interval needs at least two seeds")
    studies[args.study](args)


if __name__ == "__main__":
    main()
