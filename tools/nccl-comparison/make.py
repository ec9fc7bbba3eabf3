#!/usr/bin/env python3
"""Measures the tables of docs/validation/nccl-comparison.md, and writes them between its markers."""

import argparse
import csv
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/validation/nccl-comparison.md"
SIZES = {"1K": 10, "64K": 16, "1M": 20, "4M": 22, "16M": 24, "64M": 26, "256M": 28, "1G": 30}
PROTOCOLS = ["simple", "auto"]
# Larger cases take minutes each.
MOST_RANKS = 144
MOST_BYTES_OF_ALL_SERVERS = 32 << 30


class Server(NamedTuple):
    """From data sheets, with nominal rates in Gb/s."""

    gpus: int
    nics: int
    nic_rate: int
    scale_up_rate: int
    per_domain: int = 1


# By the start of a run's name.
SERVERS = {
    "h100": Server(8, 8, 400, 3600),
    "h200": Server(8, 8, 400, 3600),
    "b200": Server(8, 8, 400, 7200),
    "gb200": Server(4, 4, 400, 7200, per_domain=18),
    "mi300x": Server(8, 8, 400, 3584),
    "a100_oci": Server(8, 16, 100, 2400),
    "a100_azure": Server(8, 8, 200, 2400),
    "a100_polaris": Server(4, 2, 200, 2400),
    "gh200": Server(4, 4, 200, 3600),
}

Row = dict[str, str]


def microseconds(binary: str, run: Row, size: int, protocol: str, is_ring: bool) -> float:
    server = next(it for start, it in SERVERS.items() if run["run"].startswith(start))
    nodes = int(run["nodes"])
    per_domain = nodes // -(-nodes // server.per_domain)
    settings = {
        "topology.servers": max(nodes, 2),
        "topology.link_rate": f"{server.nic_rate}Gbps",
        "server.gpus": server.gpus,
        "server.nics": server.nics,
        "scale_up.rate": f"{server.scale_up_rate}Gbps",
        "scale_up.hosts": per_domain,
        "job.protocol": protocol,
    }
    command = [binary, "collective", run["collective"], str(ROOT / "scenarios/h100-infiniband.toml")]
    command += ["--gpus", run["ranks"], "--algorithm", "ring" if is_ring else "auto"]
    command += ["-b", str(size), "-e", str(size), "--json", "--threads", "1"]
    command += [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return float(json.loads(output)["rows"][0]["time_us"])


def measured_times(run: Row, points: list[Row]) -> dict[int, float]:
    """In µs, by size. Some sources give only the bandwidth of an allreduce."""
    volume, times = 2 * (1 - 1 / int(run["ranks"])), {}
    for point in (it for it in points if it["run"] == run["run"]):
        size = int(point["size_bytes"])
        times[size] = float(point["time_us"] or size * volume / float(point["busbw_GBps"]) / 1000)
    return times


def errors(binary: str, run: Row, times: dict[int, float], protocol: str) -> dict[str, float]:
    def error(size: int, is_ring: bool) -> float:
        return times[size] / microseconds(binary, run, size, protocol, is_ring) - 1

    most = MOST_BYTES_OF_ALL_SERVERS // int(run["nodes"])
    sizes = {name: 1 << power for name, power in SIZES.items()}
    sizes = {name: size for name, size in sizes.items() if size in times and size <= most}
    found = {name: error(size, "Ring" in run["settings"]) for name, size in sizes.items()}
    if protocol == "simple" and run["collective"] != "alltoall":
        found["ring"] = error(max(sizes.values(), default=min(times)), is_ring=True)
    return found


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def table(binary: str, runs: list[Row], points: list[Row], protocol: str) -> str:
    found = {it["run"]: errors(binary, it, measured_times(it, points), protocol) for it in runs}
    columns = [it for it in [*SIZES, "ring"] if any(it in row for row in found.values())]
    rows = [
        [f"`{name}`", *(f"{round(100 * row[it]):+}%" if it in row else "" for it in columns)]
        for name, row in found.items()
        if row
    ]
    typical = (median(abs(row[it]) for row in found.values() if it in row) for it in columns)
    rows.append(["median, without sign", *(f"{it:.0%}" for it in typical)])
    return markdown(["Run", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds runs.csv and points.csv")
    parser.add_argument("--binary", default=ROOT / "target/release/packetloom")
    arguments, page = parser.parse_args(), PAGE.read_text()
    runs, points = (
        list(csv.DictReader((arguments.folder / name).read_text().splitlines())) for name in ("runs.csv", "points.csv")
    )
    runs = [run for run in runs if int(run["ranks"]) <= MOST_RANKS]
    for protocol in PROTOCOLS:
        start, end = f"<!-- {protocol} -->\n", "<!-- end -->"
        before, rest = page.split(start)
        measured = table(arguments.binary, runs, points, protocol)
        page = f"{before}{start}\n{measured}\n{rest[rest.index(end) :]}"
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
