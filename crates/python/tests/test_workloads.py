"""Workloads in Python, against closed forms and the built-in jobs."""

import copy
import json
from datetime import timedelta

import pytest

import packetloom
from packetloom import Workload

# 100,000 bytes take 8 µs on a link, and a packet of 1,000 bytes takes 80 ns.
IDEAL = {
    "topology": {"kind": "star", "hosts": 4, "link_rate": "100Gbps", "link_latency": "1us"},
    "switch": {"latency": "0ns"},
    "nic": {"latency": "0ns", "header": "0B", "mtu": "1000B"},
}


def duration_us(work, **keys):
    return packetloom.run(IDEAL | {"job": [{"trace": work, **keys}]}).summary["makespan_ns"] / 1000


def test_a_chain_takes_the_sum_of_its_parts():
    work = Workload(2)
    made = work.compute("5 us", ranks=0)
    sent = work.send(0, 1, 100_000, after=made)
    work.compute(timedelta(microseconds=7), ranks=[1], after=sent)
    assert duration_us(work, step_latency="0ns") == pytest.approx(5 + (8 + 0.08 + 2) + 7)


@pytest.mark.filterwarnings("ignore:nothing of job")
@pytest.mark.parametrize(("stream", "expected"), [(0, 15), (1, 10)])
def test_only_computes_on_different_streams_overlap(stream, expected):
    work = Workload(2)
    work.compute("10us")
    work.compute("5us", stream=stream)
    assert duration_us(work) == expected
    assert duration_us(work, iterations=3) == 3 * expected


@pytest.mark.parametrize("operation", ["allreduce", "reduce-scatter", "alltoall", "broadcast"])
def test_a_collective_takes_as_long_as_the_built_in_job(operation):
    work = Workload(4)
    work.collective(operation, "1MiB", after=work.compute("20us"))
    job = {"collective": operation, "gpus": 4, "size": "1MiB", "compute": "20us"}
    assert duration_us(work) == packetloom.run(IDEAL | {"job": [job]}).summary["makespan_ns"] / 1000


def test_the_ranks_give_the_ring_its_order_and_the_root_is_a_rank():
    work = Workload(4)
    work.collective("broadcast", "4KiB", ranks=[3, 0, 2], root=2)
    flows = packetloom.run(IDEAL | {"job": [{"trace": work, "algorithm": "ring", "flows": True}]}).flows
    assert set(zip(flows.src, flows.dst, strict=True)) == {(2, 3), (3, 0)}


def test_its_stored_scenario_runs_without_python(command):
    work = Workload(4)
    work.collective("allgather", "1MiB", ranks=range(1, 4), after=[work.send(0, 1, "1MiB"), None])
    result = packetloom.run(IDEAL, trace=copy.deepcopy(work), out="results")
    assert json.loads(command("run results/scenario.toml --json").stdout)["jobs"] == result.summary["jobs"]


@pytest.mark.filterwarnings("ignore:nothing of job")
def test_a_comparison_calls_workloads_by_name():
    works = [Workload(1, "short"), Workload(1, "long")]
    works[0].compute("1us")
    works[1].compute("2us")
    rows = packetloom.compare(IDEAL, vary={"trace": works}).rows
    assert dict(zip(rows["trace"], rows["makespan_ns.mean"], strict=True)) == {"short": 1000, "long": 2000}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda work: work.compute(5), "unit"),
        (lambda work: work.compute("1us", ranks=[-1]), "a rank from 0 to 1"),
        (lambda work: work.compute("1us", ranks=[]), "at least one rank"),
        (lambda work: work.send(0, 2, 1), "a rank from 0 to 1"),
        (lambda work: work.collective("allredux", 1), "allredux"),
        (lambda work: work.compute("1us", ranks=1, after=work.compute("1us", ranks=0)), "put a send between"),
        (lambda work: work.compute("1us", after=Workload(2).compute("1us")), "of this workload"),
        (lambda work: packetloom.run(trace=work), "no operation"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(mistake, message):
    with pytest.raises(packetloom.InputError, match=message):
        mistake(Workload(2))
