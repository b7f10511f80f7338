"""A grid of cells, from any spreadsheet format: where its header is, and the rows under it."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from das_jax.data.rows import LABEL_NAMES, TEXT_NAMES, Hints, Row, is_blank, plain

Line = tuple[int, Sequence[Any]]  # A row's number as a spreadsheet shows it, and its cells.

_SAMPLE_ROWS = 200
_SENTENCE = re.compile(r"[,?!。]|\w\w\.$|[\u4e00-\u9fff]{7}|(?: \S+){3}|.{40}")


def _width(cells: Sequence[Any]) -> int:
    """How far a row reaches: the position of its last filled cell."""
    width = len(cells)
    while width and is_blank(cells[width - 1]):
        width -= 1
    return width


def sample(lines: Iterable[Line]) -> list[Line]:
    """Takes the first rows that are not empty."""
    return list(itertools.islice((line for line in lines if _width(line[1])), _SAMPLE_ROWS))


def known_names(cells: Sequence[Any], hints: Hints) -> int:
    """Counts the cells that are a usual or a given column name."""
    names = {*TEXT_NAMES, *LABEL_NAMES, *map(plain, (*hints.text_columns, hints.label_column))}
    return len({plain(cell) for cell in cells if not is_blank(cell)} & names)


def fit(top: list[Line], hints: Hints) -> tuple[int, bool, float]:
    """How well a way of splitting lines suits a file: known column names, then even rows."""
    if not top:
        return 0, False, 0.0
    names = header(top, hints)
    known = known_names(names, hints)
    even = sum(len(cells) == len(names) for _, cells in top) / len(top)
    return known, len(names) > 1, even * (len(names) > 1)


def header(top: list[Line], hints: Hints) -> Sequence[Any]:
    """Finds the header among a grid's first rows."""
    return top[_header_index(top, hints)][1] if top else []


def _header_index(top: list[Line], hints: Hints) -> int:
    """The first row with a known column name, or else the first that is as wide as the data."""
    widths = collections.Counter(_width(cells) for _, cells in top)
    usual = max(widths, key=lambda width: (widths[width], width))
    wide = next(i for i, (_, cells) in enumerate(top) if _width(cells) >= usual)
    known = [known_names(cells, hints) for _, cells in top[:20]]
    best = known.index(max(known))
    # Far down, one lone match is a value that happens to read "text" or "label".
    return best if known[best] > 1 or (known[best] and (best <= wide + 1 or usual == 1)) else wide


def _is_data(cells: Sequence[Any], below: list[Line], hints: Hints) -> bool:
    """Whether a first row is no header: a cell recurs in its column, or reads as a sentence."""
    if known_names(cells, hints):
        return False
    seen = {(i, plain(c)) for _, line in below if line != cells for i, c in enumerate(line)}
    filled = {(i, plain(cell)) for i, cell in enumerate(cells) if not is_blank(cell)}
    # A wider file may be a survey, whose headers are questions.
    return bool(filled & seen) or (len(filled) <= 2 and any(_SENTENCE.search(c) for _, c in filled))


def _names(header: Sequence[Any], width: int) -> list[str]:
    names: list[str] = []
    for number, cell in enumerate([*header, *[None] * width][:width], 1):
        name = f"column_{number}" if is_blank(cell) else str(cell).strip()
        names.append(f"{name}_{number}" if name in names else name)
    return names


def rows(where: str, lines: Iterator[Line], hints: Hints) -> Iterator[Row]:
    """Converts a grid's lines to rows with named cells."""
    head = list(itertools.islice(itertools.dropwhile(lambda x: not _width(x[1]), lines), 1000))
    top = sample(head)
    if not top:
        return
    index = _header_index(top, hints)
    header_number, header = top[index]
    width = max(_width(cells[: len(header)]) for _, cells in top[index:])
    if _is_data(header, top[index + 1 :], hints):
        header_number, header = 0, []
    names = _names(header, width)
    for number, cells in itertools.chain(head, lines):
        # In a file of one column, "" is how programs write an empty text.
        filled = _width(cells)
        kept = filled or (width == 1 and cells == [""])
        if number > header_number and kept and (width == 1 or cells != header):
            fault = "more cells than the header has names" if filled > width else ""
            yield Row(f"{where} {number}", dict(itertools.zip_longest(names, cells[:width])), fault)
