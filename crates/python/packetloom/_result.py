"""What a command returns."""

from __future__ import annotations

import html
import json
import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native, _tables
from ._folder import AnyPath, TemporaryFolder
from ._native import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

SUMMARY = "summary.json"
SCENARIO = "scenario.toml"
FLOW_COLUMNS = "job src dst bytes start_ns delivered_ns acked_ns ideal_ns src_host dst_host src_gpu dst_gpu"


class Result:
    """A command's summary and tables. It prints as the command does, and a notebook shows its report.

    A table is read when it is first used. It is a pandas DataFrame, or without pandas a Table.
    """

    summary: dict[str, Any]
    """What the command prints with --json."""

    def __init__(self, summary: str, text: str | None, folder: Path | TemporaryFolder | None) -> None:
        self.summary = json.loads(summary)
        self._json = summary
        self._text = text
        self._folder = folder
        self._stored = self._stamp()
        self._files = sorted(it.stem for it in self.folder.glob("*.csv")) if self.folder else []
        self._read: dict[str, DataFrame] = {}

    @property
    def folder(self) -> Path | None:
        """Where its files are. Unless `out` named the folder, it goes when this object does."""
        return self._folder.path if isinstance(self._folder, TemporaryFolder) else self._folder

    @property
    def jobs(self) -> DataFrame:
        """A row for each job of a run, of link loads or of a replay."""
        return self.table("jobs")

    @property
    def links(self) -> DataFrame:
        """A row for each direction of each cable."""
        return self.table("links")

    @property
    def flows(self) -> DataFrame:
        """A row for each message of a run's traces and patterns, and of other jobs with `flows = true`."""
        if "network" in self.summary and self.folder and "flows" not in self._files:
            warnings.warn('a job with collectives lists its flows only with set={"job.flows": True}', stacklevel=2)
            return _tables.from_records([], FLOW_COLUMNS.split())
        return self.table("flows")

    @property
    def rows(self) -> DataFrame:
        """A row for each variant of a comparison or a search, or each size of a collective or a calibration."""
        return self.table("rows")

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes: those of its CSV files, and of the summary's lists of records."""
        return list(dict.fromkeys([*self._files, *self._records()]))

    def table(self, name: str) -> DataFrame:
        """Return any of its `tables`, such as "series", "timeline" or a comparison's "runs"."""
        if name not in self._read:
            if name in self._files:
                self._read[name] = _tables.from_csv(self._own_folder() / f"{name}.csv")
            elif name in (records := self._records()):
                self._read[name] = _tables.from_records(records[name])
            else:
                others = ", ".join(self.tables) or "none"
                cause = "" if self.folder else ", since out=False stores no files"
                if name == "series" and "network" in self.summary:
                    cause = '; a run samples its queues with `out`, or with set={"watch.hottest": 8}'
                raise AttributeError(f"this result has no table `{name}`; it has {others}{cause}")
        return self._read[name]

    def html(self) -> str:
        """Return its report, as one page that needs no other file."""
        return _native.render(self._own_folder())

    def save(self, folder: AnyPath) -> Path:
        """Copy its files to a new or empty folder, which `open` and `report` then take."""
        target = Path(folder)
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} is in use; a result is saved to a new or empty folder")
        source = self._own_folder()
        if source.resolve() in target.resolve().parents:
            raise InputError(f"{target} is inside the folder that would be copied")
        target.mkdir(parents=True, exist_ok=True)
        # A temporary folder's own permissions would keep others from reading the copy.
        for entry in source.iterdir():
            (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, target / entry.name)
        return target

    def _scenario(self) -> Path:
        path = self._own_folder() / SCENARIO
        if not path.is_file():
            raise InputError("this result holds no single scenario; give the one that it was made from")
        return path

    def _records(self) -> dict[str, list[dict[str, Any]]]:
        lists = {
            name: items
            for name, items in self.summary.items()
            if isinstance(items, list) and name != "warnings" and all(isinstance(it, dict) for it in items)
        }
        if any("runs" in row for row in lists.get("rows", [])):
            lists["runs"] = [run for row in lists["rows"] for run in _runs(row)]
            lists["rows"] = [{key: it for key, it in row.items() if key != "runs"} for row in lists["rows"]]
        return lists

    def _stamp(self) -> bytes | None:
        path = self.folder and self.folder / SUMMARY
        return path.read_bytes() if path and path.is_file() else None

    def _own_folder(self) -> Path:
        if self.folder is None:
            raise InputError("this result was not stored, so it has only its summary")
        if self._stored is None:
            raise InputError(f"{self.folder} holds no result; a dry run stores none, and of shards only the last does")
        if self._stamp() != self._stored:
            raise InputError(f"{self.folder} no longer holds this result; give each run an `out` of its own")
        return self.folder

    def __str__(self) -> str:
        return (self._text or self._json).rstrip("\n")

    def __repr__(self) -> str:
        return str(self) if self._text else f"<Result with the tables {', '.join(self.tables)}>"

    def _repr_html_(self) -> str | None:
        try:
            page = html.escape(self.html())
        except InputError:
            return None
        style = "width:100%;height:720px;border:0;resize:vertical"
        return (
            f'<iframe title="Report" sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe>'
        )

    def __getstate__(self) -> dict[str, Any]:
        """A temporary folder travels as its files, so that a pool of processes can return a result."""
        state = {**vars(self), "_read": {}}
        if isinstance(self._folder, TemporaryFolder):
            root = self._folder.path
            state["_folder"] = {str(it.relative_to(root)): it.read_bytes() for it in root.rglob("*") if it.is_file()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_folder"], dict):
            self._folder = TemporaryFolder()
            for name, content in state["_folder"].items():
                (self._folder.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder.path / name).write_bytes(content)


def open(folder: AnyPath) -> Result:
    """Open the results in a folder that `out`, `--out` or `Result.save` wrote."""
    path = Path(os.path.abspath(folder))
    path = path.parent if path.name == SUMMARY else path
    try:
        result = Result((path / SUMMARY).read_text(encoding="utf-8-sig"), None, path)
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"{path / SUMMARY}: {problem}; expected a folder that --out wrote, by all its shards"
        ) from None
    version = result.summary.get("schema_version") if isinstance(result.summary, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path / SUMMARY}: it has no schema_version; expected a folder that --out wrote")
    if version > _native.SCHEMA_VERSION:
        raise InputError(f"{path / SUMMARY}: it was written by a newer Packetloom")
    result._text = _native.table(path)
    return result


def _runs(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for run in row["runs"]:
        metrics = dict(zip(row["metrics"], run["values"], strict=True))
        variant = {"scenario": row["scenario"], "values": row["values"]}
        yield {**variant, "seed": run["seed"], "status": run["status"], **metrics}
