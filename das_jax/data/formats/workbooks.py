"""Excel workbooks, with each cell as its sheet shows it."""

import contextlib
import functools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from das_jax.data.formats import grids
from das_jax.data.rows import Hints, Row, is_blank, plain
from das_jax.support.errors import UserError


def read_workbook(path: Path, hints: Hints) -> Iterator[Row]:
    """Reads the visible sheet that best looks like the data, and all with the same header."""
    import openpyxl

    def header(sample: list[grids.Line]) -> list[str]:
        return [plain(cell) for cell in grids.header(sample, hints) if not is_blank(cell)]

    with contextlib.ExitStack() as stack:

        @functools.cache
        def book(results: bool) -> Any:
            with warnings.catch_warnings(action="ignore"):  # They concern styles.
                opened = openpyxl.load_workbook(path, read_only=True, data_only=results)
            for sheet in opened.worksheets:
                sheet.reset_dimensions()  # Some programs record too small a range.
            return stack.enter_context(contextlib.closing(opened))

        try:
            titles = [s.title for s in book(False).worksheets if s.sheet_state == "visible"]
            samples = {t: sample for t in titles if (sample := grids.sample(_lines(book, t)))}
            best = max(samples.values(), key=lambda s: (grids.fit(s, hints)[0], len(s)), default=[])
            for title, sample in samples.items():
                if header(sample) == header(best):
                    yield from grids.rows(f"{path}, sheet {title}, row", _lines(book, title), hints)
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise UserError(
                f"{path} is damaged or has a password. Open it in Excel and save it again as .xlsx."
            ) from error


def _lines(book: Callable[[bool], Any], title: str) -> Iterator[grids.Line]:
    """A formula gives its stored result. One with none is a text that a program took for one."""

    def with_results() -> Iterator[tuple[int, Any]]:  # Opened only if there is a formula.
        yield from enumerate(book(True)[title].rows, 1)

    results = with_results()
    for number, cells in enumerate(book(False)[title].rows, 1):
        if any(cell.data_type == "f" for cell in cells):
            pairs = zip(cells, next(row for at, row in results if at == number), strict=True)
            cells = [a if b.value is None and b.data_type == "n" else b for a, b in pairs]
        yield number, [_as_typed(cell) for cell in cells]


def _as_typed(cell: Any) -> Any:
    """The value that the cell shows: 7 formatted as 000 was typed as 007."""
    value = cell.value
    if isinstance(value, str):
        return re.sub("_x(00[01][0-9A-F])_", lambda match: chr(int(match[1], 16)), value)
    if type(value) not in (int, float):
        return value
    if re.fullmatch("00+", cell.number_format) and value == int(value):
        return f"{int(value):0{len(cell.number_format)}d}"
    if re.fullmatch(r"0\.0+", cell.number_format):
        shown = Decimal(f"{value:.{len(cell.number_format) - 2}f}")
        return shown if float(shown) == value else value
    return value
