"""Tables of NumPy columns."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuwhy._extras import need

Array = NDArray[Any]

_SHOWN_ROWS = 10
_SHOWN_WIDTH = 48


@dataclass
class Numbers:
    """Floats are NaN where unknown. Integers have no such value, so `missing` marks theirs."""

    values: Array
    missing: Array | None = None

    def __post_init__(self) -> None:
        self.values.flags.writeable = False
        if self.missing is not None and not self.missing.any():
            self.missing = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbers, (self.values, self.missing)

    @cached_property
    def array(self) -> Array:
        return self.values if self.missing is None else np.ma.masked_array(self.values, self.missing, copy=False)

    def to_pandas(self, pandas: Any) -> Any:
        return self.values if self.missing is None else pandas.arrays.IntegerArray(self.values, self.missing)

    def to_arrow(self, pyarrow: Any) -> Any:
        return pyarrow.array(self.values, mask=self.missing, from_pandas=True)


@dataclass
class Labels:
    """Strings, each distinct one held once. The code -1 is unknown."""

    codes: Array
    names: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (self.codes, self.names)

    @classmethod
    def of(cls, ids: Array, name_of: Callable[[int], str | None]) -> Labels:
        distinct, places = np.unique(ids, return_inverse=True)
        names: dict[str, int] = {}
        codes = [names.setdefault(name, len(names)) if name else -1 for name in map(name_of, distinct.tolist())]
        return cls(np.array(codes, np.int32)[places], list(names))

    @cached_property
    def array(self) -> Array:
        strings: Array = np.array([*self.names, None], object)[self.codes]
        strings.flags.writeable = False
        return strings

    def to_pandas(self, pandas: Any) -> Any:
        return pandas.Categorical.from_codes(self.codes, self.names)

    def to_arrow(self, pyarrow: Any) -> Any:
        indices = pyarrow.array(self.codes, mask=self.codes < 0)
        return pyarrow.DictionaryArray.from_arrays(indices, pyarrow.array(self.names, pyarrow.string()))


Column = Numbers | Labels


def _cell(value: object) -> str:
    if value is None or value is np.ma.masked or value != value:
        return "n/a"
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _SHOWN_WIDTH else text[: _SHOWN_WIDTH - 1] + "…"


class Table:
    """Rows, with the unit in each column's name. Events are in order of time.

    `table["name"]` is a read-only NumPy array that shares the table's memory. An unknown value is NaN among floats,
    None among strings and masked among integers. `len(table)` counts the rows.
    """

    def __init__(self, rows: int, columns: Mapping[str, Callable[[], Column]]) -> None:
        self._rows = rows
        self._makers = columns
        self._made: dict[str, Column] = {}

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return list(self._makers)

    def keys(self) -> list[str]:
        """The same, so that `dict(table)` works."""
        return self.columns

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __getitem__(self, name: str) -> Array:
        return self._column(name).array

    def _column(self, name: str) -> Column:
        if not isinstance(name, str) or name not in self._makers:
            raise KeyError(f"no column is named {name!r}; there are {', '.join(self._makers)}")
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_columns, (self._rows, {name: self._column(name) for name in self})

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` of its own, which can be changed. Strings are categories."""
        pandas = need("pandas", "to_pandas()")
        return pandas.DataFrame({name: self._column(name).to_pandas(pandas) for name in self}, copy=True)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`, with nulls for what is unknown."""
        pyarrow = need("pyarrow", "to_arrow()")
        return pyarrow.table({name: self._column(name).to_arrow(pyarrow) for name in self})

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def _head(self) -> tuple[list[list[str]], str]:
        """The first rows under their headings, without the columns that are unknown in all of them."""
        columns = [[name, *map(_cell, self[name][:_SHOWN_ROWS])] for name in self]
        shown = [column for column in columns if set(column[1:]) != {"n/a"}]
        size = f"{self._rows:,} {'row' if self._rows == 1 else 'rows'}, {len(columns)} columns"
        hidden = f"; {len(columns) - len(shown)} with nothing known here are not shown" if shown != columns else ""
        return shown, size + hidden

    def __repr__(self) -> str:
        columns, size = self._head()
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([*map("  ".join, zip(*padded, strict=True)), f"[{size}]"])

    def _repr_html_(self) -> str:
        columns, size = self._head()
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for tag in ["td" if number else "th"] for cell in row)
            for number, row in enumerate(zip(*columns, strict=True))
        )
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{size}</p>"


def _of_columns(rows: int, columns: dict[str, Column]) -> Table:
    return Table(rows, {name: partial(columns.__getitem__, name) for name in columns})
