"""The tests are of the installed package and its command, and each has a folder of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
COMMAND = Path(sys.executable).with_name("packetloom")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ["scenarios", "traces", "topologies"]:
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def command():
    return lambda words: subprocess.run(
        [COMMAND, *words.split()], capture_output=True, text=True, timeout=120, check=False
    )


@pytest.fixture
def racks():
    """Two racks of four hosts, under one spine."""
    return {
        "topology": {"kind": "leaf-spine", "leaves": 2, "spines": 1, "hosts_per_leaf": 4},
        "job": [{"name": "a", "count": 2, "gpus": 2, "collective": "allreduce", "size": "1MiB"}],
    }
