"""Runs a command on a thread of its own, so that the caller's can show progress and hear Ctrl-C."""

import contextvars
import json
import os
import shutil
import threading
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import _native, _progress
from ._folder import TemporaryFolder
from ._inputs import Inputs
from ._result import SCENARIO, SUMMARY, Result

Progress = bool | Callable[[float, str], object] | None

POLL_S = 0.1
# The warning is shown at the line that called the command's function.
CALLER = 4
# With a folder these would store each run, and shorten the paths in their labels.
MANY_RUNS = ("compare", "search")


class InputWarning(UserWarning):
    """What the command would print as a warning."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a command. Its `result` is what had been simulated by then."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "the partial result is this exception's `result`; at a prompt, sys.last_value.result"


def call(command: str, arguments: dict[str, Any], *operands: object, scenarios: Iterable[object] = ()) -> Result:
    """Run `command` with a function's keyword `arguments`, and with the `operands` that have no name."""
    progress: Progress = arguments.pop("progress", False)
    work = _Work(command, arguments, operands, list(scenarios))
    bar = _progress.Bar()
    is_shown = _progress.is_watched() if progress is None else progress
    show = progress if callable(progress) else bar if is_shown else None
    try:
        work.start()
        while not work.done.wait(POLL_S):
            _warn(work.native.take_warnings(), bar)
            if show is not None and (state := work.native.progress()):
                show(*state)
    except BaseException as cause:
        work.native.cancel()
        # A second Ctrl-C ends this wait.
        while work.is_alive():
            work.join(POLL_S)
        if isinstance(cause, KeyboardInterrupt) and isinstance(work.outcome, Result):
            raise Interrupted(work.outcome) from None
        raise
    finally:
        bar.clear()
    outcome = work.outcome
    # `collective` has warned of that itself, with the size.
    stuck = outcome.summary.get("stuck") if isinstance(outcome, Result) and command != "collective" else None
    _warn(work.native.take_warnings() + ([f"stuck: {stuck}"] if stuck else []), bar)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _warn(texts: list[str], bar: _progress.Bar) -> None:
    for text in texts:
        bar.clear()
        warnings.warn(text, InputWarning, stacklevel=CALLER)


class _Work(threading.Thread):
    def __init__(self, command: str, arguments: dict[str, Any], operands: Iterable[object], scenarios: list[object]):
        super().__init__(name=f"packetloom {command}", daemon=True)
        self.native = _native.Call()
        self.done = threading.Event()
        self.outcome: Result | BaseException = RuntimeError("the command has not ended")
        self._variables = contextvars.copy_context()
        self._inputs = inputs = Inputs(has_many_runs=command in MANY_RUNS)
        self._cache = arguments.pop("cache", None)
        self._fitted: Path | None = None
        self._choose_folder(command, arguments)
        self._scenarios = inputs.scenarios(scenarios)
        options = [word for name, value in arguments.items() for word in inputs.words(name, value)]
        self._words = [command, *options, "--", *(inputs.text(it) for it in operands if it is not None)]
        if inputs.policies and arguments.get("shard"):
            raise _native.InputError("the runs of a Python policy are not reused, so shards cannot share them")

    def _choose_folder(self, command: str, arguments: dict[str, Any]) -> None:
        out = arguments.get("out", False)
        if out is True:
            raise _native.InputError("`out` is a path, False to store nothing, or None for a temporary folder")
        self._folder: TemporaryFolder | Path | None = None
        self._writes_summary = command == "calibrate" or command in MANY_RUNS and out is None
        if command == "calibrate":
            self._folder = TemporaryFolder()
            arguments["out"] = self._fitted = Path(out or self._folder.path / SCENARIO)
        elif out is None:
            self._folder = TemporaryFolder()
            arguments["out"] = None if self._writes_summary else self._folder.path
            arguments["temporary"] = command == "run"
        elif out:
            self._folder = Path(os.path.abspath(out))

    def run(self) -> None:
        try:
            self.outcome = self._variables.run(self._result)
        except BaseException as error:  # noqa: BLE001 (the caller's thread raises it)
            if isinstance(error, _native.InputError):
                error.args = (self._inputs.without_folder(str(error)),)
            self.outcome = error
        finally:
            self.done.set()

    def _result(self) -> Result:
        texts = self.native.run(self._words, self._scenarios, list(self._inputs.policies.items()), self._cache)
        summary, table = map(self._inputs.without_folder, texts)
        if self._writes_summary and isinstance(self._folder, TemporaryFolder):
            (self._folder.path / SUMMARY).write_text(summary, encoding="utf-8")
            if self._fitted and self._fitted.parent != self._folder.path and json.loads(summary)["rows"]:
                shutil.copy(self._fitted, self._folder.path / SCENARIO)
        return Result(summary, table, self._folder)
