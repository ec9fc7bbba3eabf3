"""Placement policies in Python."""

import traceback
from pathlib import Path

import pytest

import packetloom

REPLAY = {"scenario": "example:replay", "fidelity": "flow", "threads": 1}
USES = {
    "run": lambda racks, policy: packetloom.run(racks, policy=policy, out="results"),
    "loads": lambda racks, policy: packetloom.loads(racks, policy=policy),
    "replay": lambda _, policy: packetloom.replay("acme:jobs=20", policy=policy, out="results", **REPLAY),
    "place": lambda _, policy: packetloom.place("example:replay", gpus=2, policy=policy),
    "compare": lambda racks, policy: packetloom.compare(
        racks, vary={"placement.policy": ["spread", policy]}, seeds=4, threads=2
    ),
}


def first_fit(request, cluster):
    if request.gpus <= cluster.server_gpus:
        hosts = cluster.idle_hosts()[:1] + cluster.used_hosts(request.gpus)
        return cluster.take_from(min(hosts), request.gpus) if hosts else None
    return cluster.take(cluster.idle_hosts(), request.gpus)


def last_fit(request, cluster):
    return cluster.take(reversed(cluster.idle_hosts()), request.gpus)


@pytest.mark.filterwarnings("ignore::packetloom.InputWarning")
@pytest.mark.parametrize("scheduler", ["fifo", "backfill", "easy"])
def test_a_copy_of_a_built_in_policy_replays_alike(scheduler):
    settings = {"replay.scheduler": scheduler, "replay.load": 1.5}
    ours, theirs = (
        packetloom.replay("acme:jobs=300", policy=policy, set=settings, **REPLAY) for policy in [first_fit, "first-fit"]
    )
    assert ours.summary["policy"] == "python:first_fit" and ours.summary["mean_wait_s"] > 0
    assert ours.jobs.equals(theirs.jobs)


def test_its_answer_is_where_the_job_runs(racks):
    assert USES["run"](racks, last_fit).jobs.hosts.tolist() == [[7, 6], [5, 4]]
    assert USES["place"](racks, last_fit).summary["hostlist"] == "host143"
    again = packetloom.run(packetloom.open("results"), policy=last_fit)
    assert again.summary["jobs"] == packetloom.open("results").summary["jobs"]


def test_it_sees_the_cluster(racks):
    class Watcher:
        def __init__(self):
            self.asked, self.started = [], []

        def place(self, request, cluster):
            self.asked.append((request, cluster))
            return first_fit(request, cluster)

        def on_started(self, job, cluster):
            self.started.append((job.name, job.gpus, cluster.free_gpus))

    watcher = Watcher()
    packetloom.loads(racks, policy=watcher, seed=5, set={"placement.occupied": [1]})
    assert watcher.started == [("a-0", [0, 2], 5), ("a-1", [3, 4], 3)]
    request, cluster = watcher.asked[1]
    assert (request.id, request.name, request.gpus, request.waited_s, request.has_traffic) == (1, "a-1", 2, None, True)
    assert cluster.racks == cluster.domains["rack"] == ((0, 1, 2, 3), (4, 5, 6, 7))
    assert (cluster.seed, cluster.idle_gpus(), cluster.idle_gpus("cluster")) == (5, [1, 4], [5])
    assert cluster.free_on_hosts == [0, 0, 0, 1, 1, 1, 1, 1]
    assert [(job.name, job.hosts) for job in cluster.jobs] == [("a-0", [0, 2])]
    assert (cluster.domain_of(5), cluster.host_name(5), cluster.take([4, 4, 5], 2)) == (1, "host5", [4, 5])
    with pytest.raises(IndexError):
        cluster.take([8], 1)
    with pytest.raises(KeyError, match="scale-up, rack, cluster"):
        cluster.idle_gpus("pod")


def test_two_jobs_on_one_uplink_are_predicted_to_take_twice_as_long(racks):
    seen = {}

    def policy(request, cluster):
        if cluster.jobs:
            seen.update(inside=cluster.predict(request, [1, 2]), across=cluster.predict(request, [1, 5]))
            with pytest.raises(packetloom.InputError, match="not free"):
                cluster.predict(request, [0, 1])
        return [request.id, request.id + 4]

    measured = packetloom.run(racks, policy=policy, explain=True, set={"job.size": "16MiB"})
    inside, across = seen["inside"], seen["across"]
    assert (inside.slowdown, inside.gpus_lost, inside.neighbours) == (1, 0, [])
    (neighbour,) = across.neighbours
    assert (neighbour.job.name, neighbour.slowdown_before) == ("a-0", 1)
    assert (across.slowdown, neighbour.slowdown_after, across.gpus_lost) == pytest.approx((2, 2, 2))
    assert measured.jobs.slowdown.max() == pytest.approx(across.slowdown, rel=0.1)


def test_a_job_waits_as_long_as_it_is_told_to():
    class Patient:
        def place(self, request, cluster):
            if request.waited_s is not None and request.waited_s < 30:
                return packetloom.Wait(30 - request.waited_s)
            return first_fit(request, cluster)

        def on_finished(self, job, cluster):
            finished.append(job.name)

    finished = []
    Path("log.csv").write_text("name,arrival_s,gpus,duration_s\na,0,1,100\nb,10,1,5\n")
    result = packetloom.replay("log.csv", topology="star:hosts=2", fidelity="flow", policy=Patient)
    assert result.jobs.wait_s.tolist() == pytest.approx([0, 30], abs=0.01) and finished == ["b", "a"]


@pytest.mark.parametrize("use", USES)
def test_its_exception_reaches_the_caller(racks, use, capfd):
    def broken(request, cluster):
        return {}["missing"]

    with pytest.raises(KeyError) as raised:
        USES[use](racks, broken)
    assert traceback.extract_tb(raised.value.__traceback__)[-1].name == "broken"
    assert not Path("results/summary.json").exists() and capfd.readouterr().err == ""


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda gpus: range(gpus + 1), "GPUs, but was given"),
        (lambda gpus: [10**6] * gpus, "GPU 1000000, but the last is"),
        (lambda gpus: ["host0"], r"was given \['host0'\]"),
        (lambda gpus: [-1], r"was given \[-1\]"),
        (lambda gpus: 3, "was given 3"),
    ],
)
def test_a_wrong_answer_is_refused(racks, use, answer, message):
    with pytest.raises(packetloom.InputError, match=message):
        USES[use](racks, lambda request, _: answer(request.gpus))


def test_each_run_of_a_comparison_has_its_own_policy_and_none_is_reused(racks):
    class Strided:
        name = "spread"

        def __init__(self, stride):
            self.stride, self.next = stride, 0

        def place(self, request, cluster):
            return [self.next, self.next + self.stride]

        def on_started(self, job, cluster):
            self.next += 2 if self.stride == 1 else 1

    def loads(*policies):
        vary = {"placement.policy": policies}
        return packetloom.compare(racks, vary=vary, command="loads", seeds=3, threads=2, out="results").rows

    rows = loads("spread", Strided(1), Strided(4))
    assert rows["placement.policy"].tolist() == ["spread", "python:spread", "python:spread-2"]
    assert rows["max_load.mean"].tolist() == [2, 1, 2]
    assert loads("spread", Strided(4), Strided(1))["max_load.mean"].tolist() == [2, 2, 1]


class Idle:
    pass


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda request, _: [0] * request.gpus, "GPU 0 twice"),
        (lambda *_: packetloom.Wait(1), "only a replay has a queue"),
        (Idle, "python:Idle has no method place"),
        (Idle(), "an object with place"),
    ],
)
def test_what_is_wrong_with_a_policy_is_named(racks, policy, message):
    with pytest.raises(packetloom.InputError, match=message):
        packetloom.run(racks, policy=policy)


def test_a_result_run_again_asks_for_its_policy(racks):
    result = packetloom.loads(racks, policy=lambda request, cluster: cluster.take(cluster.idle_hosts(), request.gpus))
    with pytest.raises(packetloom.InputError, match="pass it again as `policy`"):
        packetloom.loads(result)
