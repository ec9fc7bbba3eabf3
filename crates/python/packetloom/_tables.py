"""A result's tables: DataFrames if pandas is installed, and otherwise lists of rows."""

from __future__ import annotations

import csv
import html
import importlib.util
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[str, Any]

# These stay text even for a job that is called 007 or NA.
TEXT_COLUMNS = ("job", "name", "hosts", "from", "to", "switch", "subject", "flow", "scenario")
# A stored text that a spreadsheet would run as a formula starts with one of these.
GUARDED = tuple("'" + start for start in "=+-@\t\r")
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
ROWS_SHOWN = 20


class Table:
    """A table where pandas is not installed. It yields each row as a dict.

    `table[0]` is a row, `table["name"]` is a column as a list, and `table[["name", "gpus"]]` is a Table.
    """

    def __init__(self, columns: Iterable[str], rows: list[Sequence[Any]]) -> None:
        self.columns = list(columns)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        return (dict(zip(self.columns, row, strict=True)) for row in self._rows)

    def __getitem__(self, key: int | slice | str | list[str]) -> Any:
        if isinstance(key, str):
            index = {column: index for index, column in enumerate(self.columns)}[key]
            return [row[index] for row in self._rows]
        if isinstance(key, list):
            return Table(key, list(zip(*(self[column] for column in key), strict=True)))
        if isinstance(key, slice):
            return Table(self.columns, self._rows[key])
        return dict(zip(self.columns, self._rows[key], strict=True))

    def __repr__(self) -> str:
        lines = self._texts()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ("  ".join(map(str.rjust, line, widths)) for line in lines)
        return "\n".join([*padded, f"[{len(self)} rows]"])

    def _repr_html_(self) -> str:
        rows = ("".join(f"<td>{html.escape(cell)}</td>" for cell in line) for line in self._texts())
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{len(self)} rows</p>"

    def _texts(self) -> list[list[str]]:
        return [self.columns, *(["" if it is None else str(it) for it in row] for row in self._rows[:ROWS_SHOWN])]


def from_csv(path: Path) -> DataFrame:
    """Read a file that a command stored."""
    if not _has_pandas():
        with path.open(encoding="utf-8", newline="") as file:
            lines = csv.reader(file)
            columns = next(lines)
            readers = [_unguarded if column in TEXT_COLUMNS else _value for column in columns]
            rows = ([read(it) if it else None for read, it in zip(readers, line, strict=True)] for line in lines)
            return cast("DataFrame", Table(columns, list(rows)))
    import pandas

    frame = pandas.read_csv(path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        guarded = {it: it[1:] for it in frame[column].unique() if isinstance(it, str) and it.startswith(GUARDED)}
        if guarded:
            frame[column] = frame[column].replace(guarded)
    return frame


def to_csv(frame: DataFrame, path: str) -> None:
    """Write a user's table for a command to read. An index with a name is a column too."""
    has_index = any(name is not None and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not has_index)
    for column in frame.select_dtypes("timedelta"):
        if unit := PER_SECOND.get(str(column).rpartition("_")[2]):
            frame[column] = frame[column].dt.total_seconds() * unit
    if "hosts" in frame:
        frame["hosts"] = [",".join(map(str, it)) if isinstance(it, list | tuple) else it for it in frame["hosts"]]
    frame.to_csv(path, index=False)


def from_records(records: Iterable[Mapping[str, Any]], columns: Iterable[str] = ()) -> DataFrame:
    """Make a row of each record. The fields of an inner record get dotted names."""
    records = list(records)
    flat = [dict(_flatten(record)) for record in records]
    varied = {key for record in records if isinstance(record.get("values"), dict) for key in record["values"]}
    for key in varied:
        # Results keep a varied key's values as they were typed. Numbers should sort as numbers.
        if all(NUMBER.fullmatch(row.get(key, "")) for row in flat):
            for row in flat:
                row[key] = _value(row[key])
    names = list(dict.fromkeys([*columns, *(name for row in flat for name in row)]))
    # A record that is null in some rows has its columns from the others.
    names = [name for name in names if not any(other.startswith(name + ".") for other in names)]
    rows: list[Sequence[Any]] = [[row.get(name) for name in names] for row in flat]
    if not _has_pandas():
        return cast("DataFrame", Table(names, rows))
    import pandas

    return pandas.DataFrame(rows, columns=names)


def _has_pandas() -> bool:
    return importlib.util.find_spec("pandas") is not None


def _flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            # A comparison's columns are named as its keys and metrics were given.
            yield from _flatten(value, prefix if name in ("values", "metrics") else f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _unguarded(field: str) -> str:
    return field[1:] if field.startswith(GUARDED) else field


def _value(field: str) -> object:
    if field in ("true", "false"):
        return field == "true"
    try:
        return int(field) if field.isdecimal() else float(field)
    except ValueError:
        return _unguarded(field)
