"""Excel and OpenDocument workbooks, with each cell as its sheet shows it."""

import collections
import contextlib
import datetime
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from das_jax.data.account import Account
from das_jax.data.formats import grids, headers, workbook_xml
from das_jax.data.rows import Hints, Row, plain
from das_jax.support import archives, limits
from das_jax.support.archives import File
from das_jax.support.errors import UserError, listing

_PART = re.compile(r"(.+) \(part \d+\)", re.DOTALL)
_USUAL_COLUMNS = 256


class _Sheet(NamedTuple):
    title: str
    lines: Callable[[], Iterator[headers.Line]]
    top: list[headers.Line]
    height: int


def read_workbook(file: File, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads the visible sheet that looks most like the data, and all that have its columns."""
    import python_calamine as calamine

    with file.open_seekable() as stream, _damage_reported(file):
        archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
        if archive:
            archives.check_zip(file.path, archive, file.size)
        stream.seek(0)
        book, sheets = calamine.CalamineWorkbook.from_filelike(stream), []
        for title in _titles(book, file, hints, account):
            try:
                cells = book.get_sheet_by_name(title, load_merged_cells=True)
                merged = cells.merged_cell_ranges
            except calamine.MergedCellsNotSupported:
                cells = book.get_sheet_by_name(title, load_merged_cells=False)
                merged = workbook_xml.merged_in_ods(archive, title) if archive else []
            if cells.start is not None:
                lines = _lines(cells, merged, workbook_xml.corrections(archive, title))
                sheets.append(_Sheet(title, lines, grids.sample(lines()), cells.height))
        account.how.append("a workbook")
        yield from _rows([sheet for sheet in sheets if sheet.top], hints, account)


def _titles(book: Any, file: File, hints: Hints, account: Account) -> list[str]:
    import python_calamine as calamine

    sheets = [x for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
    if hints.sheet:
        if chosen := [x.name for x in sheets if plain(x.name) == plain(hints.sheet)]:
            return chosen
        raise UserError(
            f"{file} has no sheet {hints.sheet!r}; its sheets are {listing(book.sheet_names)}. "
            "Name the right one with --sheet."
        )
    hidden = [x.name for x in sheets if x.visible != calamine.SheetVisibleEnum.Visible]
    if hidden:
        account.remarks.append(f"Hidden sheets are not read: {listing(hidden)}.")
    return [x.name for x in sheets if x.name not in hidden]


@contextlib.contextmanager
def _damage_reported(file: File) -> Iterator[None]:
    import python_calamine as calamine

    damage = calamine.CalamineError, SyntaxError, LookupError, ValueError, OverflowError, OSError
    try:
        yield
    except BaseException as error:
        panic = type(error).__name__ == "PanicException"  # Rust's, which cannot be imported.
        damaged = panic or isinstance(error, damage + archives.DAMAGE)
        if isinstance(error, UserError) or not damaged:
            raise
        raise UserError(
            f"{file} is damaged, too large or has a password ({str(error)[:100]}). Open it in "
            "Excel, and save it again as .xlsx or .csv."
        ) from error


def _lines(
    sheet: Any, merged: list[workbook_xml.Range], corrections: workbook_xml.Corrections
) -> Callable[[], Iterator[headers.Line]]:
    """A cell that is merged over several rows gives its value to each."""
    left, starts = sheet.start[1], collections.defaultdict(list)
    for (first, column), (last, _) in merged:
        starts[first].append((column - left, last))

    def lines() -> Iterator[headers.Line]:
        held: dict[int, tuple[Any, int]] = {}
        changes = corrections()
        change = next(changes, None)
        for row, values in enumerate(map(_shortened, sheet.iter_rows(preserve_errors=True))):
            cells = [
                value if value.__class__ is str and value else _typed(value) for value in values
            ]
            while change and change.row <= row:
                if change.row == row and 0 <= change.column - left < len(cells):
                    cells[change.column - left] = change.applied(cells[change.column - left])
                change = next(changes, None)
            if held or row in starts:
                held |= {
                    at: (cells[at], x) for at, x in starts.get(row, ()) if 0 <= at < len(cells)
                }
                for at, (value, _) in held.items():
                    cells[at] = value
                held = {at: each for at, each in held.items() if each[1] > row}
            yield row + 1, cells

    return lines


def _shortened(values: list[Any]) -> list[Any]:
    """One stray cell far to the right pads every row out to its column."""
    rest = values[_USUAL_COLUMNS:]
    return values[:_USUAL_COLUMNS] if rest and rest.count("") == len(rest) else values


def _typed(value: Any) -> Any:
    """Workbooks store 7 as 7.0. An error gives its text, such as #N/A."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e16 else value
    if type(value) is datetime.date:  # So that a column of times has one type, midnight included.
        return datetime.datetime.combine(value, datetime.time())
    return None if value == "" else getattr(value, "value", value)


def _rows(sheets: list[_Sheet], hints: Hints, account: Account) -> Iterator[Row]:
    def merit(sheet: _Sheet) -> tuple[int, bool, int]:
        names = max(headers.known_names(cells, hints) for _, cells in sheet.top[:20])
        wide = headers.usual([headers.width(cells) for _, cells in sheet.top]) > 1
        return min(names, 2), wide, sheet.height

    def header_of(sheet: _Sheet) -> headers.Header:
        return headers.find(f"{account.name}, sheet {sheet.title}, row", sheet.top, hints)

    if not sheets:
        return
    main = max(sheets, key=merit)
    spellings = {plain(name): name for name in grids.names_of(header_of(main), main.top)}
    for sheet in sheets:
        try:
            header = header_of(sheet)
            names = grids.names_of(header, sheet.top)
        except UserError:  # A sheet of notes need not have a clear header.
            header, names = headers.Header(), []
        goes_on = headers.recurs(sheet.top[0][1], [cells for _, cells in main.top])
        if goes_on and not header.number and len(names) == len(spellings):
            names = list(spellings.values())  # The table goes on here, with no header of its own.
            header = headers.Header(0, names)
        if not _same_table(list(map(plain, names)), list(spellings), hints):
            account.remarks.append(
                f"Sheet {sheet.title!r} ({sheet.height:,} rows) has other columns, and is not "
                "read. To read it instead, name it with --sheet."
            )
            continue
        account.how.append(f"sheet {sheet.title!r} with {grids.describe(header, sheet.top)}")
        own = {name: spellings.get(plain(name), name) for name in names}
        parts = {x: found[1] for x in names if (found := _PART.fullmatch(x)) and found[1] in own}
        renamed = len(set(own.values())) == len(own) and list(own.values()) != names
        where = f"{account.name}, sheet {sheet.title}, row"
        for row in grids.rows(where, sheet.lines(), header, sheet.top, account):
            _rejoin(row.cells, parts)
            if renamed:
                row = row._replace(cells={own.get(k, k): v for k, v in row.cells.items()})
            yield row


def _same_table(names: list[str], main: list[str], hints: Hints) -> bool:
    """Whether a sheet has the main one's text column, or else most of its columns."""
    shared = set(names) & set(main)
    texts = {*map(plain, hints.text_columns or (*hints.trained[:1], "text", "文本"))} & set(main)
    if texts:
        return texts <= shared
    return len(shared) >= min(2, max(len(names), len(main))) and 2 * len(shared) > len(main)


def _rejoin(cells: dict[str, Any], parts: dict[str, str]) -> None:
    """Puts together a text that `writers` spread over "(part N)" columns."""
    for part, name in parts.items():
        if cells[part] is None:
            del cells[part]
        elif len(str(cells.get(name))) >= limits.EXCEL_CHARACTERS // 2:
            cells[name] += str(cells.pop(part))
