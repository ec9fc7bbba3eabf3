"""A run leaves the interpreter free, and stops when it is told to."""

import signal
import subprocess
import sys
import threading

import pytest

import packetloom

ENDLESS = {
    "topology": {"kind": "star", "hosts": 8},
    "job": [{"gpus": 8, "collective": "allreduce", "size": "64MiB", "iterations": 1_000_000}],
}


@pytest.fixture(autouse=True)
def heed_ctrl_c():
    """A shell's background job starts with SIGINT ignored, and an endless run would then never end."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_raises_with_the_partial_result():
    heard = []

    def follow(share, detail):
        heard.append(share)
        # Only a run that has released the GIL lets this be called.
        if len(heard) == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as raised:
        packetloom.run(ENDLESS, progress=follow, out="results", threads=1)
    result = raised.value.result
    assert result.summary["status"] == "interrupted" and result.links.payload_bytes.sum() > 0
    assert packetloom.open("results").summary == result.summary
    assert 0 <= heard[0] <= heard[-1] < 1


def test_an_exception_of_the_caller_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        packetloom.run(ENDLESS, progress=lambda *_: 1 / 0, threads=1)
    assert threading.active_count() == 1


def test_a_bar_is_shown_and_cleared(capsys, monkeypatch):
    show = packetloom._progress.Bar.__call__

    def show_once(bar, *state):
        show(bar, *state)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(packetloom._progress, "DELAY_S", 0)
    monkeypatch.setattr(packetloom._progress.Bar, "__call__", show_once)
    with pytest.raises(packetloom.Interrupted):
        packetloom.run(ENDLESS, progress=True, threads=1)
    _, line, blank, _ = capsys.readouterr().err.split("\r")
    assert "of at least" in line and blank.isspace()


def test_the_command_stops_as_the_native_one_does():
    keys = ["collective=allreduce", "gpus=8", "size=64MiB", "iterations=1000000"]
    words = ["run", "--json", "--threads=1", *(f"--set=job.{key}" for key in keys)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "packetloom", *words], **pipes) as process:
        # The warning that there is no topology comes once the run can be interrupted.
        assert process.stderr.readline().startswith("warning")
        process.send_signal(signal.SIGINT)
        printed, complaints = process.communicate(timeout=60)
    assert process.returncode == 130 and '"interrupted"' in printed and "Traceback" not in complaints
