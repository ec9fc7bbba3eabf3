"""Each function gives what its command gives."""

import json
import re
from datetime import timedelta
from pathlib import Path

import numpy
import pandas
import pytest

import packetloom

SMALL = {"scale": 0.02, "threads": 1}
CASES = {
    "run example:neighbours --scale 0.02 --explain --seed 2 --set nic.mtu=2KiB": lambda: packetloom.run(
        "example:neighbours", explain=True, seed=2, set={"nic.mtu": "2KiB"}, **SMALL
    ),
    "run scenarios/placement.toml --scale 0.02 --fidelity hybrid": lambda: packetloom.run(
        Path("scenarios/placement.toml"), fidelity="hybrid", **SMALL
    ),
    "run --trace traces/incast.csv --topology fat-tree:radix=8 --scale 0.02": lambda: packetloom.run(
        trace="traces/incast.csv", topology={"kind": "fat-tree", "radix": 8}, **SMALL
    ),
    "compare example:placement --scale 0.02 --vary placement.policy=spread,random --seeds 2": lambda: (
        packetloom.compare("example:placement", vary={"placement.policy": ["spread", "random"]}, seeds=2, **SMALL)
    ),
    "search example:placement --scale 0.02 --vary topology.spines=1,4 --minimize cost --subject-to makespan_ns<=1e9": (
        lambda: packetloom.search(
            "example:placement",
            vary={"topology.spines": [1, 4]},
            minimize="cost",
            subject_to="makespan_ns<=1e9",
            **SMALL,
        )
    ),
    "loads example:placement --set placement.policy=spread": lambda: packetloom.loads(
        "example:placement", policy="spread"
    ),
    "replay acme:jobs=40 --scenario example:replay --fidelity flow --load 0.5": lambda: packetloom.replay(
        "acme:jobs=40", scenario="example:replay", fidelity="flow", load=0.5
    ),
    "place example:replay --nodes 8 --drained host[0-2]": lambda: packetloom.place(
        "example:replay", nodes=8, drained="host[0-2]"
    ),
    "collective all_reduce_perf --gpus 4 -b 8 -e 64K -f 8": lambda: packetloom.collective(
        "allreduce", gpus=4, minbytes=8, maxbytes="64K", stepfactor=8
    ),
    "inspect fat-tree:radix=4": lambda: packetloom.inspect({"kind": "fat-tree", "radix": 4}),
    "inspect traces/pipeline.goal": lambda: packetloom.inspect("traces/pipeline.goal"),
    "models dcqcn": lambda: packetloom.models("dcqcn"),
    "study": packetloom.study,
}


def without_engine(summary):
    return {name: value for name, value in summary.items() if name != "engine"}


@pytest.mark.filterwarnings("ignore::packetloom.InputWarning")
@pytest.mark.parametrize("words", CASES)
def test_a_summary_is_the_commands_json(command, words):
    assert without_engine(CASES[words]().summary) == without_engine(json.loads(command(words + " --json").stdout))


def test_every_command_and_option_has_its_function_and_argument(command):
    import inspect

    names = re.findall(r"^  (\w+) ", command("--help").stdout.split("Options:")[0], re.MULTILINE)
    assert len(names) > 10
    for name in set(names) - {"help", "completions"}:
        arguments = set(inspect.signature(getattr(packetloom, name)).parameters)
        options = re.findall(r"^ +(?:-\w, )?--([\w-]+)", command(f"{name} --help").stdout, re.MULTILINE)
        missing = {it for it in options if not {it.replace("-", "_") + end for end in ["", "s"]} & arguments}
        # These jobs and this one job leave no place for a trace.
        assert missing <= {"help", "json", "trace"}, name


def test_a_dry_run_differs_only_by_the_interpreters_memory(command):
    result = packetloom.run("example:incast", dry_run=True)
    printed = json.loads(command("run example:incast --dry-run --json").stdout)
    assert result.folder is None and result.summary == printed | {"memory_bytes": result.summary["memory_bytes"]}


@pytest.mark.filterwarnings("ignore::packetloom.InputWarning")
@pytest.mark.parametrize("out", [None, "fitted/cluster.toml"])
def test_a_calibration_stands_for_its_scenario(command, out):
    Path("a.log").write_text(
        command("collective allreduce --gpus 2 -b 1K -e 64K -f 4 --set job.step_latency=9us").stdout
    )
    fit = packetloom.calibrate("a.log", collective="allreduce", gpus=2, set={"server.gpus": 1}, out=out)
    printed = command("calibrate a.log --collective allreduce --gpus 2 --set server.gpus=1 --out c.toml --json").stdout
    assert fit.summary == json.loads(printed) and fit.html() == Path("c.html").read_text()
    again = packetloom.collective("allreduce", fit, gpus=2, minbytes="1K", maxbytes="64K", stepfactor=4)
    assert again.rows.time_us.tolist() == pytest.approx(fit.rows.time_us.tolist(), rel=0.01)


def test_a_comparison_keeps_an_absolute_label(command, root):
    path = root / "scenarios/placement.toml"
    printed = command(f"compare {path} --command loads --json").stdout
    assert packetloom.compare(path, command="loads").summary == json.loads(printed)


def test_a_dict_is_its_toml(racks):
    Path("racks.toml").write_text(
        """topology = { kind = "leaf-spine", leaves = 2, spines = 1, hosts_per_leaf = 4 }
        job = [{ name = "a", hosts = [0, 1, 4], collective = "allreduce", size = "1MiB", start = "1ms" }]"""
    )
    racks["topology"]["leaves"] = numpy.int64(2)
    racks["job"][0] |= {
        "count": None,
        "gpus": None,
        "hosts": numpy.array([0, 1, 4]),
        "start": timedelta(milliseconds=1),
    }
    assert without_engine(packetloom.run(racks).summary) == without_engine(packetloom.run("racks.toml").summary)
    assert packetloom.inspect(racks).summary == packetloom.inspect("racks.toml").summary


def test_a_setting_may_be_a_list_a_table_or_a_flag(racks):
    job = {"name": "x,y", "hosts": range(3, 5), "collective": "allreduce", "size": "4KiB"}
    result = packetloom.run(racks, set={"job": [job], "job.flows": True}, watch_flows=[("host3", "host4")])
    assert (result.jobs.name[0], result.jobs.hosts[0]) == ("x,y", [3, 4])
    assert len(result.flows) > 0 and set(result.table("paths")["to"]) == {"leaf0", "spine0", "leaf1", "host4"}


def test_a_dataframe_stands_for_a_file():
    flows = pandas.DataFrame({"src": [0, 1], "dst": [2, 2], "bytes": [4096, 8192]})
    assert packetloom.run(trace=flows, topology="star:hosts=3").flows["bytes"].tolist() == [4096, 8192]
    log = pandas.DataFrame({"name": ["a", "b"], "arrival_s": [0, 5], "gpus": [1, 1], "duration_s": [10, 20]})
    assert packetloom.replay(log, topology="star:hosts=2", fidelity="flow").summary["mean_jct_s"] == 15


def test_a_dataframe_may_have_an_index_of_names_and_timedeltas_and_lists_of_hosts():
    durations = pandas.to_timedelta([10, 20], unit="s")
    log = pandas.DataFrame({"name": ["a", "b"], "arrival_s": [0, 5], "gpus": [2, 1], "duration_s": durations})
    second = timedelta(seconds=1)
    result = packetloom.replay(log.set_index("name"), topology="star:hosts=3", fidelity="flow", moment=second)
    assert result.jobs.name.tolist() == ["a", "b"] and result.summary["mean_jct_s"] == pytest.approx(15)
    assert 'name = "a"' in (result.folder / "moment.toml").read_text()
    assert packetloom.Wait(second).seconds == 1

    running = pandas.DataFrame({"name": ["a"], "hosts": [["host0", "host2"]]})
    advice = packetloom.place(topology="star:hosts=4", gpus=1, running=running, drained=["host1"])
    assert advice.summary["hostlist"] == "host3"
    with pytest.raises(packetloom.InputError, match="no host is named `2`"):
        packetloom.place(topology="star:hosts=4", gpus=1, drained=[2])


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("run missing.toml", lambda: packetloom.run("missing.toml")),
        ("run example:incast --set nic.mtoo=1KiB", lambda: packetloom.run("example:incast", set={"nic.mtoo": "1KiB"})),
        ("run example:incast --threads 0", lambda: packetloom.run("example:incast", threads=0)),
        ("collective allredux", lambda: packetloom.collective("allredux")),
        ("place example:replay --gpus 99999", lambda: packetloom.place("example:replay", gpus=99999)),
        ("study nothing", lambda: packetloom.study("nothing")),
        ("report nowhere", lambda: packetloom.report("nowhere")),
    ],
)
def test_bad_input_has_the_commands_message(command, words, call):
    with pytest.raises(packetloom.InputError) as raised:
        call()
    printed = command(words)
    assert printed.returncode == 2 and printed.stderr.startswith(f"error: {raised.value}\n")


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"nic": {"mtu": 4096}}, "mtu = 4096"),
        ({"scale": float("nan")}, "nan"),
        ({"seed": object()}, "object"),
        (7, "7"),
    ],
)
def test_a_bad_dict_shows_what_is_wrong(scenario, message):
    with pytest.raises(packetloom.InputError, match=message):
        packetloom.run(scenario)


def test_a_warning_points_at_the_caller(racks):
    with pytest.warns(packetloom.InputWarning, match="no topology was given") as caught:
        packetloom.run({"job": racks["job"]})
    assert caught[0].filename == __file__


def test_a_panic_is_an_exception(racks):
    with pytest.raises(packetloom.InternalError, match="index out of bounds"):
        packetloom._native.Call().run(["run"], [], [], None)
    assert packetloom.run(racks).summary["status"] == "complete"


def test_the_lists(command):
    assert packetloom.examples()["incast"] == command("examples incast").stdout
    assert packetloom.schema() == json.loads(command("schema").stdout)
    assert command("--version").stdout.split() == ["packetloom", packetloom.__version__]
