"""CSV and TSV, including those whose writer did not quote what it should have."""

from collections.abc import Iterable, Iterator, Sequence

from das_jax.data.account import Account
from das_jax.data.formats import dialects, grids, headers, plain_text
from das_jax.data.formats.dialects import Dialect
from das_jax.data.formats.patterns import Pattern
from das_jax.data.rows import Hints, Row
from das_jax.support.archives import File
from das_jax.support.errors import UserError

_TAKEN_APART = (
    "Stray quotation marks around whole rows, which are read one by one (to keep them as one "
    "text, add --quote='\"')"
)
_KEPT_WHOLE = "Rows of several lines (if each line is a row, add --quote=none)"


def read_delimited(file: File, hints: Hints, account: Account) -> Iterator[Row]:
    """Reads a delimited file, detecting its separator and quoting."""
    with plain_text.opened(file, hints, account) as stream:
        head, lines = plain_text.with_head(stream, file)
        yield from table(head, lines, dialects.choose(head, hints)[0], hints, account)


def table(
    head: list[str], lines: Iterable[str], dialect: Dialect, hints: Hints, account: Account
) -> Iterator[Row]:
    """Reads the `lines` of a table, of which `head` are the first."""
    where, top = f"{account.name}, row", dialects.parsed(head, dialect)[0]
    pattern = Pattern.of([cells for _, cells in top], None, dialect)
    header = headers.find(where, [(n, pattern.aligned(cells)) for n, cells in top], hints)
    header = header._replace(cells=dict(top).get(header.number, ()))
    body = [cells for number, cells in top if number > header.number]
    if _has_row_names(header.cells, body):
        header = header._replace(cells=["", *header.cells])
    pattern = Pattern.of(body, len(header.cells), dialect)
    top = [(number, pattern.aligned(cells)) for number, cells in top]
    account.how += [str(dialect), grids.describe(header, top)]
    numbered = _numbered(lines, pattern, header.number, bool(hints.quote), account)
    yield from grids.rows(where, numbered, header, top, account, pattern.size)


def _has_row_names(header: Sequence[str], body: list[Sequence[str]]) -> bool:
    """R numbers the rows in a first column, and leaves that out of the header."""
    wider = bool(header) and len(body) > 1 and all(len(x) == len(header) + 1 for x in body)
    return wider and len({cells[0] for cells in body if cells[0].isdigit()}) == len(body)


def _numbered(
    lines: Iterable[str], pattern: Pattern, header: int, trusted: bool, account: Account
) -> Iterator[headers.Line]:
    """Numbers the records, and takes apart those that a stray quotation mark made of many rows."""
    dialect, size, number = pattern.dialect, pattern.size, 0
    previous: Sequence[str] = ()
    taken = ["\n"]
    for cells, taken in dialects.records(lines, dialect):
        if cells is not None and len(taken) == 1 and len(cells) <= size:
            number, previous = number + 1, cells
            yield number, cells
            continue
        place = f"{account.name}, row {number + 1}"
        rows: Iterable[Sequence[str]] = map(dialect.split, taken)
        if cells is None:
            if number >= header:
                _check_stray(taken, pattern, previous, place)
                account.note("Stray quotation marks, read as part of the text", place)
        elif len(taken) > 1:
            span = f"{place}: {len(taken):,} lines"
            if not trusted and _swallows(taken, cells, pattern):
                account.note(_TAKEN_APART, span)
            else:
                rows = [cells]
                if pattern.are_wide(taken):
                    account.note(_KEPT_WHOLE, span)
        elif not pattern.fits(pattern.aligned(dialect.split(taken[0])), previous):
            rows = [cells]
        for row in rows:
            number += 1
            previous = pattern.aligned(row, previous) if number > header else row
            if previous is not row and size > 1:
                what = "Rows whose text holds the separator without quotes, read whole"
                account.note(what, f"{account.name}, row {number}")
            yield number, previous
    if not taken[-1].endswith(("\n", "\r")) and _is_cut(previous, pattern):
        account.remarks.append(f"The file may have been cut short: row {number} is incomplete.")


def _swallows(lines: list[str], cells: Sequence[str], pattern: Pattern) -> bool:
    """Whether a validly quoted record is really several rows between two stray marks."""
    doubled = any(2 * pattern.dialect.quote in line for line in lines)  # Only a sound writer does.
    can_tell = len(lines) > 2 and bool(pattern.labels or pattern.codes)
    return can_tell and not doubled and pattern.are_rows(lines, cells)


def _check_stray(lines: list[str], pattern: Pattern, previous: Sequence[str], place: str) -> None:
    """Refuses wrong quotation marks, unless the lines are plainly rows that have no quoting."""
    dialect = pattern.dialect
    cells = dialect.split(lines[0])
    quoted = sum(cell.startswith(dialect.quote) for cell in cells)
    unclosed = sum(line.count(dialect.quote) for line in lines) % 2
    cut = unclosed and not lines[-1].endswith(("\n", "\r")) and len(lines) == 1
    whole = len(pattern.aligned(cells, previous)) == pattern.size
    rest = len(lines) == 1 or pattern.are_rows(lines, cells)
    if not (whole and rest and (dialect.separator == "\t" or (quoted == 1 and not cut))):
        raise UserError(
            f"{place}: a quotation mark is not closed or not doubled, or the file was cut short. "
            'Put such a cell in quotes and write each " inside it as "". If no cell is quoted, '
            "add --quote=none."
        )


def _is_cut(last: Sequence[str], pattern: Pattern) -> bool:
    """Whether the last row lacks cells, or ends in the first letters of a label."""
    labels = pattern.labels.get(pattern.size - 1, set())
    if len(last) != pattern.size:
        return 0 < len(last) < pattern.size
    return last[-1] not in labels and any(label.startswith(last[-1]) for label in labels)
