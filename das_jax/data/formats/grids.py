"""The rows under a grid's header, with a name for each cell."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from das_jax.data.account import Account
from das_jax.data.formats import headers
from das_jax.data.formats.headers import Header, Line
from das_jax.data.rows import Row, is_blank, unnamed

SAMPLE_ROWS = 1000
_TOO_MANY = "more cells than the header has names"


def sample(lines: Iterable[Line]) -> list[Line]:
    """Takes the first rows that are not empty."""
    return list(itertools.islice((line for line in lines if headers.width(line[1])), SAMPLE_ROWS))


def names_of(header: Header, top: list[Line]) -> list[str]:
    """Names the columns. One with no name, right of all others, counts if most rows fill it."""
    widths = sorted(headers.width(cells) for number, cells in top if number > header.number)
    filled = widths[len(widths) // 2] if widths else 0
    size = max(headers.width(header.cells), min(filled, len(header.cells) or filled), 1)
    names: dict[str, None] = {}
    for number, cell in enumerate([*header.cells, *[None] * size][:size], 1):
        name = unnamed(number) if is_blank(cell) else str(cell).strip()
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def describe(header: Header, top: list[Line]) -> str:
    """Says where the header is, as a clause of an account."""
    if not header.number:
        return "no header"
    titles = sum(number < header.number for number, _ in top)
    names = ", ".join(name[:30] for name in names_of(header, top)[:12])
    return f"header in row {header.number} ({names})" + f" below {titles} title rows" * (titles > 0)


def rows(
    where: str,
    lines: Iterable[Line],
    header: Header,
    top: list[Line],
    account: Account,
    most_cells: int | None = None,
) -> Iterator[Row]:
    """Converts a grid's lines to rows. One with more than `most_cells` gets a fault."""
    names = names_of(header, top)
    size, last = len(names), headers.column([cells for _, cells in top], len(names) - 1)
    labels = headers.labels_in(last)
    empty: list[Line] = []

    def spilled(place: str, named: dict[str, Any], cells: Sequence[Any]) -> Row:
        # A label that was pushed to the right means that a separator has split the text.
        pushed = cells[-1] in labels and cells[size - 1] not in labels
        if most_cells and (len(cells) > most_cells or pushed):
            return Row(place, named, _TOO_MANY)
        account.note("Rows with cells right of the named columns, which are not read", place)
        extra = {unnamed(n): x for n, x in enumerate(cells[size:], size + 1) if not is_blank(x)}
        return Row(place, named | {name: x for name, x in extra.items() if name not in named})

    for number, cells in lines:
        if number <= header.number:
            continue
        place = f"{where} {number}"
        # Nearly every row takes this path, where even a keyword argument shows in the time.
        if len(cells) == size and not (empty or is_blank(cells[-1]) or cells == header.cells):
            yield Row(place, dict(zip(names, cells)))  # noqa: B905
            continue
        filled = headers.width(cells)
        # In a file of one column, "" is how programs write an empty text.
        if not filled and not (size == 1 and cells == [""]):
            empty = [empty[0] if empty else (number, cells), (number, cells)]
            continue
        if empty:  # Those at the end are no rows.
            for between in range(empty[0][0], empty[1][0] + 1):
                account.skip("empty", f"{where} {between}")
            empty = []
        if size > 1 and cells == header.cells:
            account.skip("the header again", place)
        elif filled > size:
            yield spilled(place, dict(zip(names, cells, strict=False)), cells[:filled])
        elif len(cells) < size:
            account.note("Rows with fewer cells than there are columns", place)
            yield Row(place, dict(itertools.zip_longest(names, cells)))
        else:
            yield Row(place, dict(zip(names, cells, strict=False)))
