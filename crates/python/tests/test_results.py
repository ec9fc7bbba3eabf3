"""A result's tables, its folder and its report."""

import gc
import html
import pickle
import sys
from pathlib import Path

import pytest

import packetloom

NAMES = ["007", "NA", "=1+1", '<b>&"x"']


@pytest.fixture
def scenario():
    return {
        "topology": {"kind": "star", "hosts": 8},
        "job": [{"name": name, "gpus": 2, "pattern": "permutation", "size": "8KiB"} for name in NAMES],
    }


@pytest.fixture(params=["pandas", "plain"])
def either_table(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setitem(sys.modules, "pandas", None)
    return {"pandas": "DataFrame", "plain": "Table"}[request.param]


def test_tables_agree_with_the_summary_and_names_stay_text(scenario, either_table):
    result = packetloom.run(scenario)
    assert type(result.flows).__name__ == type(result.jobs).__name__ == either_table
    assert list(result.jobs["name"]) == NAMES == list(result.flows["job"])[::2]
    assert sum(result.flows["bytes"]) == result.summary["network"]["payload_bytes_delivered"] == 8 * 8192
    assert sum(result.links["payload_bytes"]) == 2 * 8 * 8192
    assert max(result.flows["delivered_ns"]) == result.summary["makespan_ns"]
    assert list(result.jobs["completion_ns.count"]) == [2] * 4
    assert "<b>" not in result.flows._repr_html_() and "=1+1" in repr(result.flows)


def test_numbers_that_are_varied_stay_numbers(racks, either_table):
    result = packetloom.compare(racks, vary={"topology.spines": [2, 10, 1]})
    assert sorted(result.rows["topology.spines"]) == [1, 2, 10]
    assert list(result.table("runs")["topology.spines"]) == [2, 10, 1]


def test_a_comparison_has_a_row_for_each_variant_and_each_run(racks, either_table):
    result = packetloom.compare(racks, vary={"job.size": ["4KiB", "1MiB"]}, seeds=3)
    assert list(result.rows["job.size"]) == ["4KiB", "1MiB"]
    times = list(result.table("runs")["makespan_ns"])
    assert list(result.rows["makespan_ns.mean"]) == pytest.approx([sum(times[:3]) / 3, sum(times[3:]) / 3])
    assert "comparison" in result.html()


def test_columns_can_be_picked(racks, either_table):
    picked = packetloom.run(racks).jobs[["gpus", "name"]]
    assert list(picked.columns) == ["gpus", "name"] and list(picked["gpus"]) == [2, 2]


def test_a_missing_table_says_why(racks):
    result = packetloom.run(racks)
    with pytest.warns(match="job.flows"):
        assert result.flows.empty and "bytes" in result.flows
    with pytest.raises(AttributeError, match="it has hosts, links"):
        result.table("rows")
    assert packetloom.run(racks, out=False).tables == ["bill", "jobs"]


def test_a_result_opens_again(scenario, command):
    result = packetloom.run(scenario)
    for again in [packetloom.open(result.save("kept")), pickle.loads(pickle.dumps(result))]:
        assert again.folder != result.folder and again.summary == result.summary
        assert again.flows.equals(result.flows) and again.html() == result.html()
    assert command("report kept").returncode == 0
    assert Path("kept/report.html").read_text() == packetloom.report(result, "page.html").read_text()
    with pytest.raises(packetloom.InputError, match="in use"):
        result.save("kept")


@pytest.mark.parametrize("text", [None, "{", "[]", '{"schema_version": 999}'])
def test_what_is_no_result_is_refused(text):
    if text:
        Path("summary.json").write_text(text)
    with pytest.raises(packetloom.InputError, match=r"summary\.json"):
        packetloom.open(".")


def test_a_result_never_reads_the_files_of_a_later_one(racks):
    first = packetloom.run(racks, out="results")
    packetloom.run(racks, out="results", set={"job.size": "4KiB"})
    with pytest.raises(packetloom.InputError, match="no longer holds"):
        first.table("links")


def test_a_temporary_folder_goes_with_its_result(racks):
    result = packetloom.run(racks)
    folder = result.folder
    assert (folder / "links.csv").exists()
    del result
    gc.collect()
    assert not folder.exists()


def test_a_notebook_shows_the_report_or_else_the_table(scenario):
    result = packetloom.run(scenario)
    shown = result._repr_html_()
    assert shown.count("<") == 2 and result.html() in html.unescape(shown) and NAMES[3] not in result.html()
    facts = packetloom.inspect("star:hosts=4")
    assert facts._repr_html_() is None and "hosts" in repr(facts)


def test_queues_are_sampled_only_for_a_named_folder_or_on_request():
    def has_series(**arguments):
        return "series" in packetloom.run("example:incast", scale=0.05, **arguments).tables

    assert not has_series()
    assert has_series(out="kept") and has_series(set={"watch.hottest": 2})


def test_a_result_opened_again_prints_as_it_did():
    varied = {"vary": {"seed": [1, 2]}, "scale": 0.02}
    for number, result in enumerate(
        [
            packetloom.run("example:neighbours", scale=0.05),
            packetloom.loads("example:neighbours"),
            packetloom.collective("allreduce", "example:placement", gpus=2, maxbytes="1K"),
            packetloom.place("example:replay", gpus=16),
            packetloom.compare("example:placement", **varied),
        ]
    ):
        assert str(packetloom.open(result.save(str(number)))) == str(result)
    with pytest.raises(packetloom.InputError, match="no single scenario"):
        packetloom.run(result)
