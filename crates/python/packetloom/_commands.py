"""Each command as a function. `help(packetloom)` describes the arguments that they share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._call import Progress, call
from ._folder import AnyPath, TemporaryFolder
from ._inputs import Inputs
from ._policy import AnyPolicy
from ._result import Result
from ._workload import Workload

if TYPE_CHECKING:
    from pandas import DataFrame

Topology = AnyPath | Mapping[str, Any]
Scenario = Topology | Result
Settings = Mapping[str, Any] | Iterable[str] | None
Variations = Mapping[str, Iterable[Any]] | Iterable[str] | None
Out = AnyPath | Literal[False] | None
Level = Literal["packet", "hybrid"] | None


def run(
    scenario: Scenario | None = None,
    *,
    set: Settings = None,
    topology: Topology | None = None,
    trace: AnyPath | Workload | DataFrame | None = None,
    format: str | None = None,
    policy: AnyPolicy | None = None,
    seed: int | None = None,
    scale: float | None = None,
    fidelity: Level = None,
    explain: bool = False,
    dry_run: bool = False,
    watch_links: Iterable[tuple[str, str]] | None = None,
    watch_flows: Iterable[tuple[str, str]] | None = None,
    watch_ranks: int | None = None,
    threads: int | None = None,
    out: Out = None,
    cache: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Simulate a scenario. The result has `jobs`, `links` and `flows`.

    `fidelity="hybrid"` simulates only samples of the packets, and is approximate. `explain` finds
    what limited each job. `dry_run` only checks the inputs, and estimates packets, time and memory.
    The `watch_` arguments record links, flows and ranks over time. One that gets stuck is no error:
    see `summary["status"]`. Ctrl-C raises Interrupted, which has the partial result.
    """
    return call("run", _options(locals(), "scenario"), scenarios=[scenario])


def compare(
    *scenarios: Scenario | list[Scenario],
    vary: Variations = None,
    seeds: int | None = None,
    command: Literal["run", "loads", "replay"] = "run",
    metric: str | Iterable[str] | None = None,
    highest_first: bool = False,
    shard: str | None = None,
    set: Settings = None,
    topology: Topology | None = None,
    trace: AnyPath | Workload | DataFrame | None = None,
    format: str | None = None,
    policy: AnyPolicy | None = None,
    seed: int | None = None,
    scale: float | None = None,
    fidelity: Level = None,
    threads: int | None = None,
    out: Out = None,
    cache: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Rank scenarios and their variations over paired seeds. The result has `rows` and `table("runs")`.

    `vary` lists the values of each key, and every combination is run with so many `seeds`:
    {"placement.policy": ["first-fit", MyPolicy()]}. Each run gets a copy of a Python policy.
    `metric` names numbers in the summary of `command`, of which the first ranks the rows.
    `shard="3/8"` makes only that share of the runs, into an `out` that all the shares use.
    """
    options = _options(locals(), "scenarios")
    if fidelity and command != "run":
        raise _native.InputError('`fidelity` is for command="run"; a replay takes set={"replay.fidelity": ...}')
    return call("compare", options, scenarios=_flat(scenarios))


def search(
    *scenarios: Scenario | list[Scenario],
    vary: Variations = None,
    minimize: str | None = None,
    maximize: str | None = None,
    subject_to: str | Iterable[str] | None = None,
    metric: str | Iterable[str] | None = None,
    tolerance: float | None = None,
    seeds: int | None = None,
    shard: str | None = None,
    set: Settings = None,
    topology: Topology | None = None,
    trace: AnyPath | Workload | DataFrame | None = None,
    format: str | None = None,
    policy: AnyPolicy | None = None,
    seed: int | None = None,
    scale: float | None = None,
    fidelity: Level = None,
    threads: int | None = None,
    out: Out = None,
    cache: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Find the best of every combination in `vary`. The result has `summary["best"]`, `rows` and `table("front")`.

    `minimize` or `maximize` names a number in a run's summary, and `subject_to` has limits such as
    "cost<=60e6". Candidates are screened at the flow level, and confirmed at `fidelity` unless they
    could gain only the share `tolerance`. `metric` names more numbers to show.
    """
    return call("search", _options(locals(), "scenarios", has_own_fidelity=True), scenarios=_flat(scenarios))


def loads(
    scenario: Scenario | None = None,
    *,
    set: Settings = None,
    topology: Topology | None = None,
    trace: AnyPath | Workload | DataFrame | None = None,
    format: str | None = None,
    policy: AnyPolicy | None = None,
    seed: int | None = None,
    scale: float | None = None,
    threads: int | None = None,
    out: Out = None,
) -> Result:
    """Work out link loads and job times at the flow level, with no packets. The result has `jobs` and `links`."""
    return call("loads", _options(locals(), "scenario"), scenarios=[scenario])


def replay(
    log: AnyPath | DataFrame | None = None,
    *,
    scenario: Scenario | None = None,
    policy: AnyPolicy | None = None,
    fidelity: Literal["flow", "sampled", "hybrid", "packet"] | None = None,
    load: float | None = None,
    moment: float | timedelta | None = None,
    dry_run: bool = False,
    set: Settings = None,
    topology: Topology | None = None,
    format: str | None = None,
    seed: int | None = None,
    scale: float | None = None,
    threads: int | None = None,
    out: Out = None,
    cache: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Schedule a job log on a cluster, with contention slowing its jobs. The result has `jobs` and `table("timeline")`.

    `log` is a file, a DataFrame with name, arrival_s, gpus and duration_s, or "acme:jobs=N" to
    generate one. `load` rescales the arrivals to ask for that share of the GPU time. `moment` stores
    the jobs that run at that second as moment.toml, a scenario for `run`.
    """
    if isinstance(moment, timedelta):
        moment = moment.total_seconds()
    return call("replay", _options(locals(), "log", "scenario", has_own_fidelity=True), log, scenarios=[scenario])


def place(
    scenario: Scenario | None = None,
    *,
    gpus: int | None = None,
    nodes: int | None = None,
    running: AnyPath | DataFrame | None = None,
    drained: str | Iterable[str] | None = None,
    policy: AnyPolicy | None = None,
    fidelity: Literal["flow", "hybrid", "packet"] | None = None,
    set: Settings = None,
    topology: Topology | None = None,
    format: str | None = None,
    seed: int | None = None,
    scale: float | None = None,
    threads: int | None = None,
    out: Out = None,
) -> Result:
    """Say where one more job of so many `gpus` or `nodes` should go, and what that does to its neighbours.

    `running` is the output of squeue -o '%i %N', or a table with name and hosts. `drained` names
    the hosts that take no new job, in a list or as Slurm does. The answer is `summary["hostlist"]`.
    """
    if not isinstance(drained, str | None):
        drained = ",".join(map(str, drained)) or None
    return call("place", _options(locals(), "scenario", has_own_fidelity=True), scenarios=[scenario])


def collective(
    operation: str,
    scenario: Scenario | None = None,
    *,
    gpus: int | None = None,
    algorithm: str | None = None,
    minbytes: int | str | None = None,
    maxbytes: int | str | None = None,
    stepfactor: int | None = None,
    stepbytes: int | str | None = None,
    iters: int | None = None,
    set: Settings = None,
    topology: Topology | None = None,
    format: str | None = None,
    policy: AnyPolicy | None = None,
    seed: int | None = None,
    scale: float | None = None,
    fidelity: Level = None,
    threads: int | None = None,
    out: Out = None,
    cache: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Measure one collective over a range of sizes, with the arguments of nccl-tests. The result has `rows`."""
    return call("collective", _options(locals(), "operation", "scenario"), operation, scenarios=[scenario])


def calibrate(
    *logs: AnyPath | list[AnyPath],
    scenario: Scenario | None = None,
    collective: str | None = None,
    gpus: int | None = None,
    set: Settings = None,
    topology: Topology | None = None,
    format: str | None = None,
    seed: int | None = None,
    scale: float | None = None,
    threads: int | None = None,
    out: AnyPath | None = None,
    progress: Progress = None,
) -> Result:
    """Fit a scenario to the output of nccl-tests. The result has `rows`, and stands for the fitted scenario.

    `collective` and `gpus` are for logs that do not show them. `out` is a file for that scenario,
    and its plots go beside it.
    """
    return call("calibrate", _options(locals(), "logs", "scenario"), *_flat(logs), scenarios=[scenario])


def study(
    name: str | None = None,
    *,
    seeds: int | None = None,
    log: AnyPath | DataFrame | None = None,
    threads: int | None = None,
    out: Out = None,
    progress: Progress = None,
) -> Result:
    """Rerun the evaluation of a published system, with a job `log` of your own if it replays one.

    Without a `name`, list the studies.
    """
    return call("study", _options(locals(), "name") | ({} if name else {"out": False}), name)


def inspect(
    input: Scenario | Workload | DataFrame,
    *,
    format: str | None = None,
    set: Settings = None,
    prices: AnyPath | None = None,
    svg: AnyPath | None = None,
    dot: AnyPath | None = None,
    ns3: AnyPath | None = None,
    slurm: AnyPath | None = None,
) -> Result:
    """Find facts about a topology, a trace, a job log or a scenario.

    For a topology, `prices` replaces the price list, and `svg`, `dot`, `ns3` and `slurm` name files to export it to.
    """
    options = _options(locals(), "input")
    is_topology = isinstance(input, Mapping) and "kind" in input
    return call("inspect", options, scenarios=[Inputs().topology(input) if is_topology else input])


def models(name: str | None = None) -> Result:
    """List every model and scenario key with its default, or only those of the model or table `name`."""
    return call("models", {}, name)


def schema() -> dict[str, Any]:
    """Return the JSON Schema of scenarios."""
    return call("schema", {}).summary


def examples() -> dict[str, str]:
    """Return the TOML of each built-in scenario, by the name that follows "example:"."""
    return dict(_native.examples())


def report(results: AnyPath | Result, to: AnyPath | None = None) -> Path:
    """Write the report of a result or of its folder, and return the page's path.

    It goes to the file `to`, or else to report.html in the folder. A result that has only a temporary folder needs `to`.
    """
    if to is not None:
        page = results.html() if isinstance(results, Result) else _native.render(results)
        Path(to).write_text(page, encoding="utf-8")
        return Path(to)
    if not isinstance(results, Result):
        return _native.report(results)
    if isinstance(results._folder, TemporaryFolder):
        raise _native.InputError('this result\'s folder is temporary, so name a file: report(result, "report.html")')
    return _native.report(results._own_folder())


def _flat(arguments: Iterable[object]) -> list[object]:
    return [it for given in arguments for it in (given if isinstance(given, list | tuple) else [given])]


def _options(arguments: dict[str, Any], *operands: str, has_own_fidelity: bool = False) -> dict[str, Any]:
    """Return a function's `arguments` but for its `operands`, as options of the command."""
    options = {name: value for name, value in arguments.items() if name not in operands}
    if not has_own_fidelity:
        options["level"] = options.pop("fidelity", None)
    if options.get("dry_run") and options["out"] is None:
        options["out"] = False
    return options
