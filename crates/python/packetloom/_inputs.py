"""Turns a function's arguments into what a command takes: words, scenarios, files and policies."""

import copy
import json
import math
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from datetime import timedelta
from typing import Any

from . import _tables
from ._folder import TemporaryFolder
from ._native import InputError
from ._result import Result
from ._workload import Workload, as_quantity

# The arguments that only stand for a key of the scenario.
KEYS = {
    "policy": "placement.policy",
    "level": "fidelity",
    "watch_links": "watch.links",
    "watch_flows": "watch.flows",
    "watch_ranks": "watch.ranks",
}


class Inputs:
    """The inputs of one call. Its files last as long as it does."""

    def __init__(self, *, has_many_runs: bool = False) -> None:
        self.policies: dict[str, Callable[[], object]] = {}
        self._has_many_runs = has_many_runs
        # Each object is kept with its name, so that no other takes its id.
        self._names: dict[int, tuple[object, str]] = {}
        self._folder: TemporaryFolder | None = None

    def scenarios(self, scenarios: list[Any]) -> list[tuple[str, str | None]]:
        """Return each one's label, with its keys as JSON unless the label is its path."""

        def labelled(number: int, scenario: object) -> tuple[str, str | None]:
            plain = self._plain(scenario._scenario() if isinstance(scenario, Result) else scenario)
            if isinstance(plain, str):
                return plain, None
            if not isinstance(plain, dict):
                raise InputError(f'a scenario is a path, "example:NAME" or a dict, not {scenario!r}')
            return "scenario" if len(scenarios) == 1 else f"scenario {number}", json.dumps(plain)

        given = [labelled(number, it) for number, it in enumerate(scenarios, 1) if it is not None]
        return given or [("(defaults)", "{}")]

    def words(self, name: str, value: object) -> list[str]:
        """Return the options of the command line that the argument `name` stands for."""
        option = "--" + name.replace("_", "-")
        if value is None or value is False:
            return []
        if value is True and name not in KEYS:
            return [option]
        if name == "policy" and not isinstance(value, str) and not _is_policy(value):
            raise InputError(f"a policy is a name, a function or an object with place(request, cluster), not {value!r}")
        if name in KEYS:
            return self.words("set", {KEYS[name]: value})
        if name in ("set", "vary") and isinstance(value, Mapping):
            write = self._values if name == "vary" else lambda _, it: self.text(it)
            return [f"{option}={key}={write(key, it)}" for key, it in value.items()]
        if name == "topology":
            return [f"{option}={self.topology(value)}"]
        plain = self._plain(value)
        return [f"{option}={_typed(it)}" for it in (plain if isinstance(plain, list) else [plain])]

    def text(self, value: object) -> str:
        """Return it as it would be typed."""
        return _typed(self._plain(value))

    def without_folder(self, text: str) -> str:
        """Return a result's `text` with the temporary files called by their names alone."""
        if self._folder is None:
            return text
        start = os.path.join(self._folder.path, "")
        return text.replace(json.dumps(start, ensure_ascii=False)[1:-1], "").replace(start, "")

    def _values(self, key: str, values: object) -> str:
        if isinstance(values, str):
            return values
        if not isinstance(values, Iterable) or isinstance(values, Mapping):
            raise InputError(f"`{key}` is varied over a list of values, not {values!r}")
        return ",".join(self.topology(it) if key == "topology" else _item(self._plain(it)) for it in values)

    def topology(self, value: object) -> str:
        """Return it as --topology takes it."""
        keys = self._plain(value)
        if not isinstance(keys, dict):
            return _typed(keys)
        if "kind" not in keys:
            raise InputError("a topology's dict needs a `kind`; a file is given by its path")
        return f"{keys.pop('kind')}:{_typed(keys)[1:-1]}"

    def _plain(self, value: Any) -> Any:
        """Return it as JSON could hold it. A policy becomes its name, and a workload or a table a path."""
        if value is None or isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"a scenario has no place for {value}")
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, timedelta):
            return as_quantity(value)
        if isinstance(value, Workload):
            return self._file(value, value.name, value.save)
        if _is_policy(value):
            return self._policy(value)
        if isinstance(value, Mapping):
            return {str(key): self._plain(it) for key, it in value.items() if it is not None}
        if hasattr(value, "columns") and hasattr(value, "to_csv"):
            return self._file(value, "table.csv", lambda path: _tables.to_csv(value, path))
        if hasattr(value, "tolist"):
            return self._plain(value.tolist())
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return [self._plain(it) for it in value]
        raise InputError(f"a scenario has no place for {value!r}")

    def _file(self, value: object, name: str, write: Callable[[str], object]) -> str:
        if id(value) not in self._names:
            self._folder = self._folder or TemporaryFolder()
            path = str(self._folder.path / _unused(name, os.listdir(self._folder.path)))
            write(path)
            self._names[id(value)] = value, path
        return self._names[id(value)][1]

    def _policy(self, policy: Any) -> str:
        def make() -> object:
            if isinstance(policy, type):
                return policy()
            # Runs overlap and are compared, so none may see what another has done to the policy.
            return copy.deepcopy(policy) if self._has_many_runs else policy

        if id(policy) not in self._names:
            name = getattr(policy, "name", None) or getattr(policy, "__name__", type(policy).__name__)
            # The prefix keeps it from replacing a built-in policy of the same name.
            name = "python:" + _unused(str(name), [it.removeprefix("python:") for it in self.policies])
            self.policies[name] = make
            self._names[id(policy)] = policy, name
        return self._names[id(policy)][1]


def _is_policy(value: object) -> bool:
    return callable(getattr(value, "place", value))


def _unused(name: str, taken: Container[str]) -> str:
    """Return a name like `name` that is not taken, and that suits a file and a command line."""
    first = unused = re.sub(r"[^\w.+-]+", "_", name).strip("_.") or "unnamed"
    number = 1
    while unused in taken:
        number += 1
        unused = f"{first}-{number}"
    return unused


def _typed(value: object) -> str:
    if isinstance(value, list):
        return "[" + ",".join(map(_item, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_item(it)}" for key, it in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _item(value: object) -> str:
    """Return it as it would be typed among others."""
    return f'"{value}"' if isinstance(value, str) and re.search(r"[,\[\]{}]", value) else _typed(value)
