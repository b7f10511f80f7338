"""How a delimited file is written: its separator and its quoting. The csv module parses it."""

import csv
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from das_jax.data.formats import headers
from das_jax.data.rows import Hints
from das_jax.support import limits

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
ONE_COLUMN = "\x1f"  # As a separator: a character that texts do not hold.

# A record's cells, or None if its quotation marks are wrong, and the lines that it was made of.
Record = tuple[list[str] | None, list[str]]


class Dialect(NamedTuple):
    """The rules that split a file into cells."""

    separator: str
    quote: str = '"'  # Empty if nothing is quoted.
    escape: str | None = None
    padded: bool = False  # A space follows each separator.

    def split(self, line: str) -> list[str]:
        """Splits a line at every separator, whatever quotation marks it has."""
        line = line.rstrip("\r\n")
        cells = line.split(self.separator) if line else []
        return [cell.lstrip(" ") for cell in cells] if self.padded else cells

    def __str__(self) -> str:
        name = SEPARATORS.get(self.separator, repr(self.separator))
        split = "one column" if self.separator == ONE_COLUMN else f"separated by {name}"
        quoted = {'"': "", "": ", nothing quoted"}.get(self.quote, f", quoted with {self.quote}")
        return split + quoted + ", with backslash escapes" * bool(self.escape)


def records(lines: Iterable[str], dialect: Dialect) -> Iterator[Record]:
    """Parses lines. After a record with wrong quotation marks, it goes on with the next."""
    source, quote, split = iter(lines), dialect.quote, dialect.split
    rules = _compiled(dialect)

    def recorded(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        for line in source:
            taken.append(line)
            yield line

    for line in source:
        if not quote or quote not in line:
            yield split(line), [line]
            continue
        try:  # Most records are one short line.
            cells: list[str] | None = next(csv.reader((line,), rules))
        except csv.Error:
            pass
        else:
            yield cells, [line]
            continue
        while True:
            taken = [line]
            # The limit on a cell is process-wide, so it is raised only while a row is read.
            usual = csv.field_size_limit(limits.RECORD_CHARACTERS)
            try:
                cells = next(csv.reader(recorded(taken), rules))
            except csv.Error:
                cells = None
            finally:
                csv.field_size_limit(usual)
            if cells is not None or len(taken) == 1 or quote not in taken[-1]:
                yield cells, taken
                break
            line = taken.pop()  # The mark that did not close this record may open the next.
            yield None, taken


def _compiled(dialect: Dialect) -> Any:
    separator, quote, escape, padded = dialect
    options: Any = {"quotechar": quote or None, "escapechar": escape, "skipinitialspace": padded}
    return csv.reader((), delimiter=separator, strict=True, **options).dialect


def parsed(head: list[str], dialect: Dialect) -> tuple[list[headers.Line], int]:
    """Gives the filled rows of a file's first lines, and how many had wrong quotation marks."""
    rows, wrong, found = list[list[str]](), 0, list(records(head, dialect))
    if len(head) > 100 and found[-1][0] is None and len(found) > 1:
        found.pop()  # The head may end inside a quoted cell.
    for cells, lines in found:
        wrong += cells is None
        rows += map(dialect.split, lines) if cells is None else [cells]
    return [(number, cells) for number, cells in enumerate(rows, 1) if headers.width(cells)], wrong


class Fit(NamedTuple):
    """How well a separator suits a file. The earlier fields decide."""

    named: bool = False  # It gives a row with several usual column names.
    plausible: bool = False
    tight: bool = False  # Unlike a comma in a sentence, it has no space after it.
    names: int = 0
    perfect: bool = False  # All rows are equally wide.
    labelled: bool = False  # The first or the last column holds labels.
    even: float = 0.0


def fit(top: list[headers.Line], separator: str, hints: Hints) -> Fit:
    """Judges the rows that a separator gives."""
    rows = [cells for _, cells in top]
    titles = next((at for at, cells in enumerate(rows[:20]) if len(cells) > 1), None)
    if titles is None:
        return Fit()
    split = [cells for cells in rows if len(cells) > 1]
    rows = rows[titles:] if 2 * titles <= len(rows) else rows
    size = headers.usual([len(cells) for cells in split])
    even = sum(len(cells) == size for cells in rows) / len(rows)
    tights = [separator == "\t" or any(x[:1] != " " for x in cells[1:]) for cells in split]
    tight = sum(tights) >= 0.8 * len(split)
    labelled = any(headers.are_labels(headers.column(split, at)) for at in (0, -1))
    names = [headers.known_names(cells, hints, loosely=True) for cells in split[:20]]
    if names[0] and not titles:
        plausible = tights[0] or even >= 0.8
    elif tight:
        plausible = len(split) >= 0.8 * len(rows) and (even >= 0.8 or labelled)
    else:
        plausible = even == 1 and labelled and len(rows) >= 10
    named = names[0] > 1 or (max(names) > 1 and even >= 0.5)
    return Fit(named, plausible or named, tight, names[0], even == 1, labelled, even)


def choose(head: list[str], hints: Hints) -> tuple[Dialect, Fit]:
    """Chooses the separator, and then the quoting, by a file's first lines."""
    quote = {"": '"', "none": ""}.get(hints.quote, hints.quote)
    separators = [hints.separator] if hints.separator else SEPARATORS
    fits = {x: fit(parsed(head, Dialect(x, quote))[0], x, hints) for x in separators}
    separator = max(fits, key=fits.__getitem__)
    best, first = fits[separator], next((line for line in head if line.strip()), "").strip('"\r\n')
    one_name = headers.known_names([first], hints, loosely=not best.named)
    if not hints.separator and (one_name or not best.plausible):
        return Dialect(ONE_COLUMN, quote), Fit(plausible=bool(headers.known_names([first], hints)))
    dialect = Dialect(separator, quote, padded=not best.tight and separator != " ")
    return (dialect if hints.quote else _with_quoting(head, dialect, hints)), best


def _with_quoting(head: list[str], standard: Dialect, hints: Hints) -> Dialect:
    """Keeps the standard's quoting, unless another gives a better table."""

    def merit(dialect: Dialect) -> tuple[bool, float, int]:
        top, wrong = parsed(head, dialect)
        found = fit(top, dialect.separator, hints)
        return found.named, found.even, -wrong

    choices, single = [standard], standard._replace(quote="'")
    if standard.separator == "\t":  # Most programs write TSV with no quoting at all.
        choices.append(standard._replace(quote=""))
    if any('\\"' in line for line in head):
        choices.append(standard._replace(escape="\\"))
    if any("'" in line for line in head) and merit(single)[2] == 0:
        choices += [single] * (merit(single)[:2] > merit(standard)[:2])
    return max(choices, key=merit)
