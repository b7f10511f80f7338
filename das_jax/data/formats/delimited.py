"""CSV and TSV, with whichever separator and quoting they were saved with."""

import collections
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from das_jax.data.formats import grids
from das_jax.data.rows import Hints, Row
from das_jax.support import files, limits
from das_jax.support.errors import UserError

_SEPARATORS = "\t,;|"


def read_delimited(path: Path, hints: Hints) -> Iterator[Row]:
    """Reads a delimited file, detecting its separator and quoting."""
    with files.open_text(path, hints.encoding) as file:
        start = file.tell()

        def parse(**dialect: Any) -> Iterator[list[str]]:
            file.seek(start)
            return _with_long_cells(csv.reader(file, **dialect))

        def numbered(**dialect: Any) -> Iterator[grids.Line]:
            number = 0
            try:
                for number, cells in enumerate(parse(**dialect), 1):
                    yield number, cells
            except csv.Error as error:
                raise UserError(
                    f"{path}, row {number + 1}: a quotation mark is not closed or not doubled. "
                    'Put such a cell in quotes and write each " inside it as "".'
                ) from error

        samples = {s: grids.sample(numbered(delimiter=s)) for s in _SEPARATORS}
        fits = {s: grids.fit(sample, hints) for s, sample in samples.items()}
        separator = max(fits, key=lambda s: fits[s])
        if not any(fits[separator][1:]):  # One column: only the file's kind says what splits it.
            separator = "," if path.suffix.lower() == ".csv" else "\t"
        header = grids.header(samples[separator], hints)
        dialect: dict[str, Any] = {
            "delimiter": separator,
            "strict": True,
            "skipinitialspace": len(header) > 1 and all(c.startswith(" ") for c in header[1:]),
        }
        if separator == "\t" and not _parses(parse(**dialect)):
            dialect["quoting"] = csv.QUOTE_NONE  # Most programs write TSV with no quoting at all.
        lines = numbered(**dialect)
        if len(header) == 1 and grids.known_names(
            header, hints
        ):  # Then a comma is part of the text.
            lines = ((number, cells and [separator.join(cells)]) for number, cells in lines)
        yield from grids.rows(f"{path}, row", lines, hints)


def _with_long_cells(lines: Iterator[list[str]]) -> Iterator[list[str]]:
    """Raises the csv module's limit on a cell, which is process-wide, only while a row is read."""
    while True:
        usual = csv.field_size_limit(limits.RECORD_CHARACTERS)
        try:
            cells = next(lines, None)
        finally:
            csv.field_size_limit(usual)
        if cells is None:
            return
        yield cells


def _parses(lines: Iterator[list[str]]) -> bool:
    try:
        collections.deque(lines, maxlen=0)
    except csv.Error:
        return False
    return True
