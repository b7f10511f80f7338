"""Parquet, with the label names that Hugging Face stores beside the numbers."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from das_jax.data.account import Account
from das_jax.data.rows import Hints, Row
from das_jax.support.archives import File
from das_jax.support.errors import UserError


def read_parquet(file: File, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads a Parquet file, a batch of rows at a time."""
    import pyarrow
    import pyarrow.parquet

    with file.open_seekable() as stream:
        try:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names, number = table.schema_arrow.names, 0
            labels = _label_names(table.schema_arrow.metadata) if hints.label_names else {}
            account.how += ["Parquet", *(f"with its names for {name!r}" for name in labels)]
            for batch in table.iter_batches(1024):
                columns = [
                    [_named(x, labels[name]) for x in values] if name in labels else values
                    for name, values in zip(names, map(_values, batch.columns), strict=True)
                ]
                for cells in zip(*columns, strict=True):
                    number += 1
                    yield Row(f"{file}, row {number}", dict(zip(names, cells, strict=True)))
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise UserError(f"{file} is damaged or is not Parquet. Export it again.") from error


def _values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except (OverflowError, ValueError):
        return [_value(column.slice(at, 1)) for at in range(len(column))]


def _value(cell: Any) -> Any:
    """What Python's types cannot hold, such as the year 10000, is given as Arrow prints it."""
    try:
        return cell.to_pylist()[0]
    except (OverflowError, ValueError):
        return " ".join(cell.to_string().strip()[1:-1].split())


def _label_names(metadata: dict[bytes, bytes] | None) -> dict[str, dict[int, Any]]:
    """Each column's names by number. -1 is how a test split hides its labels."""
    found = {}
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        for name, feature in features.items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
                found[name] = {-1: None, **dict(enumerate(inner["names"]))}
    return found


def _named(value: Any, names: dict[int, Any]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    return names.get(value, value) if isinstance(value, int) else value
