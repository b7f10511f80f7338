"""Passages that are marked row by row: in a column of spans, or in a .block file."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.data.columns import Columns, cell
from das_jax.data.rows import Row, Spans, is_blank, plain
from das_jax.data.tables import Table
from das_jax.support import files
from das_jax.support.errors import UserError, listing


def spans_in(row: Row, name: str, length: int) -> Spans:
    """Reads the spans in the row's column `name`, for a text of this length."""
    return checked_spans(cell(row, name), length, f"{row.place}: {name!r}")


def checked_spans(value: Any, length: int, place: str) -> Spans:
    """Converts a list of [start, end] pairs, or its JSON, and checks that they lie in the text."""
    if not isinstance(value, np.ndarray) and is_blank(value):
        return ()
    try:
        spans = tuple((a, b) for a, b in (json.loads(value) if isinstance(value, str) else value))
        if all(0 <= start < end <= length for start, end in spans):
            return tuple((int(start), int(end)) for start, end in spans)
    except (ValueError, TypeError):
        pass
    raise UserError(
        f"{place} must list [start, end] character offsets inside the text ({length} characters), "
        "such as [[0, 4], [10, 12]]."
    )


def block_file(path: Path) -> Path:
    """Gives the path of a data file's .block file of masks."""
    return path.parent / f"{path.name}.block"


def has_column(table: Table, column: str) -> bool:
    """Whether any row has this column."""
    return any(plain(name) == plain(column) for row in table for name in row.cells)


def masked_rows(table: Table, columns: Columns, column: str, blocks: bool) -> Iterable[Row]:
    """Adds each row's impermissible spans, from `column` or else from any .block file."""
    if column:
        if not has_column(table, column):
            raise UserError(
                f"{table.path} has no column {column!r} of impermissible spans; its columns are "
                f"{listing(table.columns)}. Add it, under the name in deception.column."
            )
        return (r._replace(mask=spans_in(r, column, len(columns.text_of(r)))) for r in table)
    return itertools.chain.from_iterable(
        _blocked(part, columns) if blocks and block_file(part.path).is_file() else part
        for part in table.parts
    )


def _blocked(table: Table, columns: Columns) -> Iterator[Row]:
    path = block_file(table.path)
    remedy = f"Give each text of {table.path.name} one line, with a 0 or 1 for each of its words."
    with files.open_text(path) as file:
        split = ((n, re.findall(r"[^\s,;]+", line)) for n, line in enumerate(file, 1))
        lines = ((number, flags) for number, flags in split if flags)
        for row in table:
            words = [found.span() for found in re.finditer(r"\S+", columns.text_of(row))]
            number, flags = next(lines, (0, [])) if words else (0, [])
            if words and not number:
                raise UserError(f"{path} ends before {row.place}. {remedy}")
            if len(flags) != len(words) or not set(flags) <= {"0", "1"}:
                other = listing(sorted(set(flags) - {"0", "1"}), 3)
                found = other or f"{len(flags)} values for the {len(words)} words of {row.place}"
                raise UserError(f"{path}, line {number} has {found}. {remedy}")
            chosen = zip(words, flags, strict=True)
            yield row._replace(mask=tuple(span for span, flag in chosen if flag == "1"))
        if extra := next(lines, None):
            raise UserError(f"{path}, line {extra[0]} has no text. {remedy}")
