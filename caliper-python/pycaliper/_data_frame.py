"""Makes a DataFrame of what `cali-query --data-frame` writes. tools/src/query/data_frame describes that."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

try:
    import numpy
    import pandas
except ImportError as error:
    raise ImportError("Reading into a DataFrame needs pandas: pip install pandas", name=error.name) from error

_STORED_AS = {"int": "i8", "uint": "u8", "double": "f8", "bool": "i8", "string": "i8"}


class _Column(NamedTuple):
    kind: str
    texts: list[str]
    values: Any
    is_missing: Any

    def array(self, rows: Any, index: pandas.Index) -> Any:
        """The cells of these rows. Equal texts are one object."""
        if self.kind == "string":
            texts = numpy.array([*self.texts, None], dtype=object)[numpy.where(self.is_missing, -1, self.values)]
            return pandas.Series(texts[rows], index, dtype=object, copy=False)
        if self.kind == "double":
            return numpy.where(self.is_missing, numpy.nan, self.values)[rows]
        # A copy, since the output cannot be changed.
        values = self.values.astype(bool if self.kind == "bool" else self.values.dtype)[rows]
        is_missing = self.is_missing[rows]
        nullable = pandas.arrays.BooleanArray if self.kind == "bool" else pandas.arrays.IntegerArray
        return nullable(values, is_missing.copy()) if is_missing.any() else values

    def is_same_in(self, rows: Any) -> bool:
        """Whether each cell equals that of the row which `rows` has for it."""
        bits = self.values.view("u8")
        return bool((bits == bits[rows]).all() and (self.is_missing == self.is_missing[rows]).all())


def _table(data: bytes, offset: int) -> tuple[dict[str, _Column], Any, int]:
    """The columns by their titles, the class of each row, and where the table ends."""
    end = data.index(b"\n", offset)
    header, offset = json.loads(data[offset:end]), end + 1
    count, columns = header["rows"], {}
    for column in header["columns"]:
        values = numpy.frombuffer(data, _STORED_AS[column["type"]], count, offset)
        is_missing = numpy.frombuffer(data, bool, count, offset + 8 * count)
        columns[column["title"]] = _Column(column["type"], column["texts"], values, is_missing)
        offset += 9 * count
    return columns, numpy.frombuffer(data, "i8", count, offset), offset + 8 * count


def decode(data: bytes) -> pandas.DataFrame:
    """The result's columns, and then each global that is the same in all runs that one row can join."""
    columns, row_classes, end = _table(data, 0)
    metadata, run_classes, _ = _table(data, end)
    first_runs = numpy.unique(run_classes, return_index=True)[1]
    index, runs = pandas.RangeIndex(len(row_classes)), first_runs[row_classes]
    arrays = {title: column.array(slice(None), index) for title, column in columns.items()}
    for title, column in metadata.items():
        if column.is_same_in(first_runs[run_classes]):
            array = column.array(runs, index)
            if title not in arrays:
                arrays[title] = array
            elif not pandas.Series(array).equals(pandas.Series(arrays[title])):
                arrays[f"{title} (run)"] = array
    return pandas.DataFrame(arrays, index, copy=False)
