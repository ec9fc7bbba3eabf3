#!/usr/bin/env python3
"""Measures the tables of docs/studies/aggregation-study.md, and writes them between its markers."""

import argparse
import json
import random
import subprocess
from pathlib import Path
from statistics import mean

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/studies/aggregation-study.md"
HOSTS = 2048
POLICIES = ["dps", "first-fit", "random"]
SLOTS = [1024, 256, 128, 32]


def holes() -> list[int]:
    """A third of the hosts. Only `random()` is promised to repeat across Python versions."""
    draw = random.Random(1).random
    return [host for host in range(HOSTS) if draw() < 1 / 3]


TABLES: dict[str, tuple[list[str], list[int]]] = {
    "empty": (["sharp"], []),
    "fragmented": (["sharp", "switchml", "atp"], holes()),
}


def cell(binary: str, settings: dict[str, object]) -> str:
    arguments = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    command = [binary, "run", "example:aggregation", "--json", "--threads", "1", *arguments]
    jobs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["jobs"]
    time = mean(job["finish_ns"] - job["start_ns"] for job in jobs) / 1000
    summed = sum(job["aggregation"]["aggregated_share"] * job["gpus"] for job in jobs)
    return f"{time:.0f} µs, {summed / sum(job['gpus'] for job in jobs):.0%}"


def table(binary: str, styles: list[str], occupied: list[int]) -> str:
    rows = [["style", "slots", *(f"`{policy}`" for policy in POLICIES)], ["---"] + ["---:"] * 4]
    for style in styles:
        for slots in SLOTS:
            settings: dict[str, object] = {
                "aggregation.style": style,
                "aggregation.slots": slots,
                "placement.occupied": occupied,
            }
            cells = [cell(binary, settings | {"placement.policy": policy}) for policy in POLICIES]
            rows.append([f"`{style}`", f"{slots:,}", *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=ROOT / "target/release/packetloom")
    binary, page = parser.parse_args().binary, PAGE.read_text()
    for name, (styles, occupied) in TABLES.items():
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        before, rest = page.split(start)
        page = f"{before}{start}\n{table(binary, styles, occupied)}\n{rest[rest.index(end) :]}"
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
