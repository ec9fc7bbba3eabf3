"""Packetloom simulates the network of an AI supercluster, packet by packet.

Each command is a function of the same name:

>>> import packetloom
>>> result = packetloom.run("example:placement", set={"placement.policy": "first-fit"}, scale=0.01)
>>> result.summary["status"]
'complete'

The functions that take a scenario share these arguments:

scenario  A path, "example:NAME", a dict with the keys of the TOML file, or a Result that stored one.
set       Changes to it by dotted key, such as {"nic.mtu": "1KiB", "job.NAME.size": "1GiB"}.
topology  Replaces its topology: a file, "KIND:key=value,...", or a dict of those keys.
trace     Adds a job that replays a file, a Workload, or a DataFrame of flows.
format    The format of that file, if its content does not tell.
policy    The placement policy: a built-in one's name, or a Policy of your own.
seed      The seed of every random choice.
scale     Multiplies every message size and compute time, to shorten a run.
threads   By default chosen for the work. Results do not depend on it.
out       The folder to store the results in. By default a temporary one that lasts as long as
          the Result. False stores nothing, and leaves only the tables that the summary has.
cache     The folder that keeps measurements, to resume or to share.
progress  Whether to show a bar, by default on a terminal and in a notebook; or a function that
          is called with the share done and a line of detail.
"""

from ._call import InputWarning, Interrupted
from ._commands import (
    calibrate,
    collective,
    compare,
    examples,
    inspect,
    loads,
    models,
    place,
    replay,
    report,
    run,
    schema,
    search,
    study,
)
from ._native import VERSION as __version__
from ._native import Cluster, InputError, InternalError, Job, Neighbour, Prediction, Request, Wait
from ._policy import Policy
from ._result import Result, open
from ._tables import Table
from ._workload import Operation, Workload

__all__ = [
    "Cluster",
    "InputError",
    "InputWarning",
    "InternalError",
    "Interrupted",
    "Job",
    "Neighbour",
    "Operation",
    "Policy",
    "Prediction",
    "Request",
    "Result",
    "Table",
    "Wait",
    "Workload",
    "__version__",
    "calibrate",
    "collective",
    "compare",
    "examples",
    "inspect",
    "loads",
    "models",
    "open",
    "place",
    "replay",
    "report",
    "run",
    "schema",
    "search",
    "study",
]
