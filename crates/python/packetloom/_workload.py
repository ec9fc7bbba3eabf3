"""Workloads that are written in Python."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ._folder import AnyPath
from ._native import InputError, Operations


@dataclass(frozen=True)
class Operation:
    """A compute, a send or a collective, for later ones to wait for."""

    workload: Workload
    label: str


After = Operation | Iterable[Operation | None] | None
Ranks = int | Iterable[int] | None


class Workload:
    """One job's computes, sends and collectives. Give it wherever a trace file would go.

    An operation starts at once unless it has `after`. Then each of its ranks waits for its own
    part of those operations. A size is bytes or a text such as "64MiB", and a duration is a
    timedelta or a text such as "2ms".

    >>> work = Workload(ranks=4)
    >>> backward = work.compute("2ms")
    >>> summed = work.collective("allreduce", "64MiB", after=backward)
    >>> saved = work.send(0, 3, "1MiB", after=summed)
    """

    def __init__(self, ranks: int, name: str = "workload") -> None:
        """Start an empty one. A comparison calls it by its `name`."""
        self.ranks = operator.index(ranks)
        self.name = name
        self._lines = [f"workload of {self.ranks} ranks"]
        self._checked = Operations(self._lines[0])

    def compute(
        self, duration: str | timedelta, *, ranks: Ranks = None, after: After = None, stream: int = 0
    ) -> Operation:
        """Compute on `ranks`, by default all. A rank's computes on one `stream` take turns."""
        return self._add(f"compute {_word(duration)}", after, on=_list(ranks), stream=stream or None)

    def send(self, src: int, dst: int, size: int | str, *, after: After = None) -> Operation:
        """Send a message. Both ranks have a part in it, and that of `dst` ends when it has arrived."""
        return self._add(f"send {_size(size)} from {_word(src)} to {_word(dst)}", after)

    def collective(
        self,
        operation: str,
        size: int | str,
        *,
        ranks: Ranks = None,
        root: int | None = None,
        after: After = None,
        stream: int = 0,
    ) -> Operation:
        """Call a collective such as "allreduce" among `ranks`, by default all, in the order of its ring.

        `size` is one rank's whole buffer, as in nccl-tests. `root` is by default the first of the
        ranks. Collectives among the same ranks and on one `stream` run in the order of these calls.
        """
        start = f"{_word(operation).replace('_', '-')} {_size(size)}"
        return self._add(start, after, on=_list(ranks), root=root, stream=stream or None)

    def save(self, path: AnyPath) -> None:
        """Write it as a file that `--trace` and a job's `trace` take."""
        Path(path).write_text(str(self), encoding="utf-8")

    def _add(self, start: str, after: After, **keys: object) -> Operation:
        earlier = [it for it in (after if isinstance(after, Iterable) else [after]) if it is not None]
        if not all(isinstance(it, Operation) and it.workload is self for it in earlier):
            raise InputError("`after` takes what compute, send and collective of this workload return")
        keys["after"] = ",".join(it.label for it in earlier) or None
        label = f"op{len(self._lines)}"
        line = " ".join([f"{label}: {start}", *(f"{key} {_word(it)}" for key, it in keys.items() if it is not None)])
        self._checked.add(line)
        self._lines.append(line)
        return Operation(self, label)

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def __repr__(self) -> str:
        return f"<Workload {self.name!r} of {self.ranks} ranks and {len(self._lines) - 1} operations>"

    def __getstate__(self) -> tuple[int, str, list[str]]:
        return self.ranks, self.name, self._lines

    def __setstate__(self, state: tuple[int, str, list[str]]) -> None:
        self.ranks, self.name, lines = state
        self._lines, self._checked = list(lines), Operations(lines[0])
        for line in lines[1:]:
            self._checked.add(line)


def as_quantity(duration: timedelta) -> str:
    """Return the duration as a scenario writes it."""
    return f"{duration // timedelta(microseconds=1)}us"


def _word(value: object) -> str:
    return as_quantity(value) if isinstance(value, timedelta) else "".join(str(value).split())


def _size(size: int | str) -> str:
    return _word(size) if isinstance(size, str) else f"{size}B"


def _list(ranks: Ranks) -> str | None:
    """Return them as in "0-3,8"."""
    if ranks is None:
        return None
    runs: list[list[int]] = []
    for rank in map(operator.index, ranks if isinstance(ranks, Iterable) else [ranks]):
        if runs and runs[-1][1] + 1 == rank:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    if not runs:
        raise InputError("an operation needs at least one rank")
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
