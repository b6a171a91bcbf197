"""From the containers that users pass to NumPy arrays, without losing what is missing.

`np.asarray` is not enough: it drops a mask, and reads the nulls of an Arrow dictionary as its last
category. Other libraries are recognised by their attributes, so that none is imported.
"""

import datetime
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_READ_BY_NUMPY = frozenset({float, int, bool, str, type(None), np.float64, np.int64, np.bool_})
_FLOAT = np.dtype(float)
_EPOCH = datetime.datetime(1970, 1, 1)


def as_array(value: Any) -> np.ndarray:
    """Values of any kind, such as labels or flags. A missing one is None, NaN, NaT or NA."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.where(value.mask, None, value.data.astype(object))  # type: ignore[call-overload]
    if isinstance(value, list | tuple):
        return np.asarray(value, object)  # or NumPy would turn True beside NaN into 1
    return np.asarray(_without_dictionary(value))


def as_floats(value: Any) -> NDArray[np.float64]:
    """See `checks.floats`, which also names the argument that is at fault."""
    if type(value) is np.ndarray and value.dtype is _FLOAT:  # as in every step of a controller
        return np.asarray(value, order="C")
    if isinstance(value, list | tuple):
        if not _READ_BY_NUMPY.issuperset(map(type, value)):
            value = [as_floats(item) for item in value]
        return np.array(value, float)
    if isinstance(value, np.ma.MaskedArray):
        result, present = np.full(value.shape, np.nan), ~np.ma.getmaskarray(value)
        result[present] = as_floats(value.data[present])
        return result
    if hasattr(type(value), "column_names"):  # an Arrow table
        return np.column_stack([as_floats(column) for column in value.columns])
    if hasattr(type(value), "get_columns"):  # polars would cast a duration to its neighbours' type
        return np.column_stack([as_floats(column) for column in value.get_columns()])

    values = value if type(value) is np.ndarray else as_array(value)
    if values.dtype.kind == "M":
        values = values - np.datetime64("1970-01-01")
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind == "O":
        values = np.reshape([_as_number(item) for item in values.flat], values.shape)
    elif values.dtype.kind == "c":
        if values.imag.any():
            raise ValueError("it holds complex numbers")
        values = values.real
    return np.asarray(values, float, order="C")


def is_missing(item: Any) -> bool:
    """Whether one value is None, NaN, NaT, NA or masked."""
    return item is None or item is np.ma.masked or type(item).__name__ == "NAType" or item != item


def _without_dictionary(value: Any) -> Any:
    """An Arrow column that NumPy can read, whether it is bare or held by pandas."""
    if hasattr(getattr(value, "dtype", None), "pyarrow_dtype"):
        value = getattr(value, "array", value).__arrow_array__()
    if hasattr(value, "null_count") and hasattr(getattr(value, "type", None), "index_type"):
        return value.cast(value.type.value_type)
    return value


def _as_number(item: Any) -> float:
    if hasattr(item, "as_py"):
        item = item.as_py()
    if is_missing(item):
        return math.nan
    if isinstance(item, datetime.datetime):
        item = item - _EPOCH.replace(tzinfo=item.tzinfo and datetime.UTC)
    if isinstance(item, datetime.timedelta):
        return item.total_seconds()
    if isinstance(item, np.timedelta64 | np.datetime64):
        return float(as_floats(np.asarray(item)))
    return float(item)
