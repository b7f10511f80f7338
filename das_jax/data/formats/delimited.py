"""CSV and TSV, including those whose writer did not quote what it should have."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from das_jax.data.account import Account
from das_jax.data.formats import dialects, grids, headers, plain_text
from das_jax.data.formats.dialects import Dialect
from das_jax.data.rows import Hints, Row
from das_jax.support.archives import File
from das_jax.support.errors import UserError

_MOST_MENDED_COLUMNS = 8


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
    pattern = _Pattern.of([cells for _, cells in top], None, dialect)
    header = headers.find(where, [(n, pattern.aligned(cells)) for n, cells in top], hints)
    header = header._replace(cells=dict(top).get(header.number, ()))
    body = [cells for number, cells in top if number > header.number]
    if _has_row_names(header.cells, body):
        header = header._replace(cells=["", *header.cells])
    pattern = _Pattern.of(body, len(header.cells), dialect)
    top = [(number, pattern.aligned(cells)) for number, cells in top]
    account.how += [str(dialect), grids.describe(header, top)]
    numbered = _numbered(lines, pattern, header.number, bool(hints.quote), account)
    yield from grids.rows(where, numbered, header, top, account, pattern.size)


def _has_row_names(header: Sequence[str], body: list[Sequence[str]]) -> bool:
    """R numbers the rows in a first column, and leaves that out of the header."""
    wider = bool(header) and len(body) > 1 and all(len(x) == len(header) + 1 for x in body)
    return wider and len({cells[0] for cells in body if cells[0].isdigit()}) == len(body)


class _Pattern(NamedTuple):
    """What the first rows look like, by which a badly quoted one is put right."""

    dialect: Dialect
    size: int
    text: int | None  # The one column of free text, if all others hold labels or codes.
    labels: dict[int, set[str]]
    codes: dict[int, set[str]]  # Their shapes.

    @classmethod
    def of(cls, body: list[Sequence[str]], size: int | None, dialect: Dialect) -> "_Pattern":
        """Finds the pattern of rows with `size` columns, or with as many as they seem to have."""
        if dialect.separator == dialects.ONE_COLUMN:
            return cls(dialect, 1, 0, {}, {})
        widths = [len(cells) for cells in body]
        commonest = headers.usual(widths) or 1
        even = widths.count(commonest) >= 0.9 * len(widths)
        prose = all(cells[-1][:1] == " " for cells in body) or dialect.separator == " "
        sizes = [size] if size else [commonest] if even and not prose else range(2, commonest + 1)
        # If every row has a cell too many, it is a column with no name and no part of the text.
        if not (size and set(widths) == {commonest} and commonest > size and not prose):
            for each in (x for x in sizes if 1 < x <= _MOST_MENDED_COLUMNS):
                found = [cls._with_text(body, each, text, dialect) for text in range(each)]
                if sound := [x for x in found if len(x.labels | x.codes) == each - 1]:
                    return min(
                        sound, key=lambda x: (sum(map(len, x.labels.values())), -x._variety(body))
                    )
        return cls._with_text(body, size or commonest, None, dialect)

    @classmethod
    def _with_text(
        cls, body: list[Sequence[str]], size: int, text: int | None, dialect: Dialect
    ) -> "_Pattern":
        bare = cls(dialect, size, text, {}, {})
        rows = [cells for cells in map(bare._joined, body) if len(cells) == size]
        columns = {at: headers.column(rows, at) for at in range(size) if at != text}
        labels = {at: x for at, values in columns.items() if (x := headers.labels_in(values))}
        codes = {at: x for at, values in columns.items() if (x := headers.code_shapes(values))}
        return bare._replace(labels=labels, codes=codes)

    def _variety(self, body: list[Sequence[str]]) -> int:
        return sum(map(len, set(headers.column(list(map(self._joined, body)), self.text or 0))))

    def _joined(self, cells: Sequence[str]) -> Sequence[str]:
        if self.text is None or len(cells) <= self.size:
            return cells
        end = self.text + len(cells) - self.size + 1
        separator = self.dialect.separator + " " * self.dialect.padded
        return [*cells[: self.text], separator.join(cells[self.text : end]), *cells[end:]]

    def fits(self, cells: Sequence[str], neighbour: Sequence[str] = ()) -> bool:
        """Whether a row's labels and codes are like the first rows', or equal a `neighbour`'s."""
        return len(cells) == self.size and all(
            cells[at].strip() in self.labels.get(at, ())
            or headers.shape(cells[at]) in self.codes.get(at, ())
            or cells[at : at + 1] == neighbour[at : at + 1]
            for at in self.labels | self.codes
        )

    def aligned(self, cells: Sequence[str], previous: Sequence[str] = ()) -> Sequence[str]:
        """Rejoins a text that unquoted separators have split, if the other cells bear that out."""
        if (joined := self._joined(cells)) is cells:
            return cells
        label_first = (self.size, self.text) == (2, 1)  # Then it needs no bearing out.
        extra = self.text != self.size - 1 and self.fits(cells[: self.size])  # After the label.
        return joined if label_first or (self.fits(joined, previous) and not extra) else cells

    def are_wide(self, lines: list[str]) -> bool:
        """Whether most lines that quotation marks have tied together have a row's cells."""
        sizes = [len(self._joined(self.dialect.split(line))) for line in lines if line.strip()]
        return sizes.count(self.size) >= 0.8 * len(sizes)

    def are_rows(self, lines: list[str], neighbour: Sequence[str]) -> bool:
        """Whether such lines also have a row's labels and codes."""
        rows = (self._joined(self.dialect.split(line)) for line in lines if line.strip())
        fitting = [self.fits(cells, neighbour) for cells in rows]
        return 2 * sum(fitting) > len(fitting) and self.are_wide(lines)


def _numbered(
    lines: Iterable[str], pattern: _Pattern, header: int, trusted: bool, account: Account
) -> Iterator[headers.Line]:
    """Numbers the records, and takes apart those that a stray quotation mark made of many rows."""
    dialect, size, number = pattern.dialect, pattern.size, 0
    previous: Sequence[str] = ()
    taken, keyed = ["\n"], bool(pattern.labels or pattern.codes)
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
            doubled = any(2 * dialect.quote in line for line in taken)  # Only a sound writer does.
            if (
                keyed
                and len(taken) > 2
                and not (trusted or doubled)
                and pattern.are_rows(taken, cells)
            ):
                what = "Stray quotation marks around whole rows, which are read one by one"
                account.note(f"{what} (to keep them as one text, add --quote='\"')", place)
            else:
                what = "Rows of several lines (if each line is a row, add --quote=none)"
                if pattern.are_wide(taken):
                    account.note(what, f"{place}: {len(taken):,} lines")
                rows = [cells]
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


def _check_stray(lines: list[str], pattern: _Pattern, previous: Sequence[str], place: str) -> None:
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


def _is_cut(last: Sequence[str], pattern: _Pattern) -> bool:
    """Whether the last row lacks cells, or ends in the first letters of a label."""
    labels = pattern.labels.get(pattern.size - 1, set())
    if len(last) != pattern.size:
        return 0 < len(last) < pattern.size
    return last[-1] not in labels and any(label.startswith(last[-1]) for label in labels)
