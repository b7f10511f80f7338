"""Rows to a file, as they arrive. In a spreadsheet, text stays text."""

import csv
import datetime
import functools
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from das_jax.support import files, limits
from das_jax.support.errors import UserError

Records = Iterable[dict[str, Any]]
# A record with every name, and under each the longest value to come. Only formats that need their
# columns up front ask for it.
Header = Callable[[], dict[str, Any]]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?")
_EXCEL_ROWS, _EXCEL_DIGITS = 1_048_576, 15


class Form(NamedTuple):
    """What makes a workbook one to read and fill in. Other formats ignore it."""

    widths: Mapping[str, int]  # In characters, by column. Those columns wrap their text.
    entry: str  # The column to fill in,
    choices: Sequence[Any]  # from this drop-down,
    hint: str  # with this tip beside it.


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return files.JSON_ENCODER.encode(value).decode()
    return "" if value is None else str(value)


def _guarded(value: Any) -> str:
    """Spreadsheets run a CSV cell that looks like a formula, unless an apostrophe comes first."""
    text = _as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    """Removes the apostrophe that protects a formula-like CSV cell."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _write_jsonl(path: Path, header: Header, records: Records, form: Form | None) -> None:
    with path.open("wb") as file:
        for record in records:
            file.write(files.JSON_ENCODER.encode(record) + b"\n")


def _write_csv(path: Path, header: Header, records: Records, form: Form | None) -> None:
    names = list(header())
    # Excel needs the byte-order mark to see that the file is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_guarded, names))
        writer.writerows([_guarded(record.get(name)) for name in names] for record in records)


def _cell_parts(value: Any) -> list[Any]:
    """A value as the cells that it takes. Excel counts a character beyond U+FFFF as two."""
    text = _as_text(value) if isinstance(value, str | list | dict | bytes) else ""
    size = limits.EXCEL_CHARACTERS // 2
    if len(text) <= size or len(text.encode("utf-16-le")) <= 2 * limits.EXCEL_CHARACTERS:
        return [value]
    return [text[start : start + size] for start in range(0, len(text), size)]


def _write_xlsx(path: Path, header: Header, records: Records, form: Form | None) -> None:
    import xlsxwriter

    # Rows wait in a scratch file, which must neither outlive a failure nor fill another disk.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(path, options | {"tmpdir": scratch})
        _fill_sheet(book, header, records, form)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.


def _fill_sheet(book: Any, header: Header, records: Records, form: Form | None) -> None:
    # What does not fit its cell goes on in columns at the right, so nothing is cut.
    parts = {name: len(_cell_parts(longest)) for name, longest in header().items()}
    columns = [(name, 0) for name in parts]
    columns += [(name, part) for name, count in parts.items() for part in range(1, count)]
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(columns) - 1, 18)
    if form:
        _lay_out(book, sheet, [name for name, _ in columns], form)
    shown_as = functools.cache(lambda pattern: book.add_format({"num_format": pattern}))
    for column, (name, part) in enumerate(columns):
        _write_cell(sheet, (0, column), f"{name} (part {part + 1})" if part else name, shown_as)
    for row, record in enumerate(records, 1):
        if row >= _EXCEL_ROWS:
            raise UserError(f"Excel holds {_EXCEL_ROWS:,} rows. Write .csv or .jsonl instead.")
        cells = {name: _cell_parts(value) for name, value in record.items()}
        for column, (name, part) in enumerate(columns):
            if part < len(cells.get(name, ())):
                _write_cell(sheet, (row, column), cells[name][part], shown_as)


def _lay_out(book: Any, sheet: Any, names: list[str], form: Form) -> None:
    wrapped = {"text_wrap": True, "valign": "top"}
    # As text, or Excel would turn a typed label such as 007 or 1-2 into a number or a date.
    entry = wrapped | {"num_format": "@", "bg_color": "#FFF8DC"}
    for column, name in enumerate(names):
        look = (
            entry if name == form.entry else wrapped if name in form.widths else {"valign": "top"}
        )
        sheet.set_column(column, column, form.widths.get(name, 18), book.add_format(look))
    sheet.set_row(0, None, book.add_format({"bold": True}))
    sheet.autofilter(0, 0, _EXCEL_ROWS - 1, len(names) - 1)
    # On a sheet of their own, since a list written into the rule holds only 255 characters.
    choices = book.add_worksheet("choices")
    choices.hide()
    for row, choice in enumerate(form.choices):
        _write_cell(choices, (row, 0), str(choice), lambda _: None)
    source, column = f"=choices!$A$1:$A${len(form.choices)}", names.index(form.entry)
    rule = {"validate": "list", "source": source, "show_error": False, "input_message": form.hint}
    sheet.data_validation(1, column, _EXCEL_ROWS - 1, column, rule)


def _write_cell(
    sheet: Any, at: tuple[int, int], value: Any, shown_as: Callable[[str], Any]
) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(*at, value)
    elif isinstance(value, float) and math.isfinite(value):
        sheet.write_number(*at, value)
    elif isinstance(value, int | Decimal) and len(str(value)) <= _EXCEL_DIGITS:
        places = len(str(value).partition(".")[2])
        sheet.write_number(*at, float(value), shown_as("0." + "0" * places) if places else None)
    elif isinstance(value, datetime.date) and value.year >= 1900:
        timed = isinstance(value, datetime.datetime) and value.time() != datetime.time()
        sheet.write_datetime(*at, value, shown_as("yyyy-mm-dd" + " hh:mm:ss" * timed))
    elif (text := _as_text(value)).startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this string for its own markup, and not escape it.
        sheet.write_rich_string(*at, text[:1], text[1:2], text[2:])
    elif text:
        sheet.write_string(*at, text)


def header_of(records: Records) -> dict[str, Any]:
    """Finds each column's longest value, which is what a `Header` gives."""
    longest: dict[str, Any] = {}
    for record in records:
        for name, value in record.items():
            longest[name] = max(longest.get(name), value, key=lambda v: len(_cell_parts(v)))
    return longest


WRITERS = {".jsonl": _write_jsonl, ".csv": _write_csv, ".xlsx": _write_xlsx}


def write_records(
    path: Path, header: Header, records: Records, form: Form | None = None, mode: int | None = None
) -> None:
    """Writes records atomically, in the format that the path's ending names."""
    with files.atomic(path) as draft:
        if mode is not None:
            draft.touch(mode)
        WRITERS[path.suffix.lower()](draft, header, records, form)
