"""What the usual libraries write is read back exactly, and damage never gives a traceback."""

import contextlib
import csv
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from das_jax.data import tables
from das_jax.data.columns import find_columns
from das_jax.data.examples import read_examples
from das_jax.data.rows import Hints
from das_jax.support.errors import UserError

LATIN = [
    *('"', '""', "'", ",", ", ", ";", "\t", "|", "\n", "\r\n", " ", "\\", '\\"', "=", "café £"),
    *(
        "text",
        "label",
        "Question",
        "id",
        "Total",
        "1.0",
        "007",
        "NA",
        "where is my card",
        "billing",
    ),
]
CHINESE = ["我的银行卡丢了，请问怎么办", "文本", "标签"]
OTHER = ["Привет", "مرحبا", "บัตรหาย", "カード", "😀", "\u2028", "\x85"]
PIECES = {"cp1252": LATIN, "gb18030": LATIN + CHINESE}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", *PIECES]


@st.composite
def grids(draw, pieces=LATIN + CHINESE + OTHER):
    """A header and its rows: texts alone, or with labels and numbers in any order."""
    text = st.lists(st.sampled_from(pieces), min_size=1, max_size=6).map("".join).filter(str.strip)
    texts = draw(st.lists(text, min_size=1, max_size=25))
    names = draw(st.permutations(["text", "label", "id"][: draw(st.integers(1, 3))]))
    rows = [
        {"text": x, "label": draw(st.sampled_from(["billing", "log in", "0"])), "id": str(n)}
        for n, x in enumerate(texts)
    ]
    return [names, *([row[name] for name in names] for row in rows)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read_back(path, **hints):
    table = tables.open_table(path, Hints(**hints))
    rows = [list(row.cells.values()) for row in table]
    return [table.columns, *rows], "\n".join(table.finished[0].lines())


@settings(max_examples=300)
@given(
    st.data(), st.sampled_from(ENCODINGS), st.sampled_from(",;\t|"), st.booleans(), st.booleans()
)
def test_standard_quoting_is_read_back_exactly(folder, data, encoding, separator, every, pandas):
    grid = data.draw(grids(PIECES.get(encoding, LATIN + CHINESE + OTHER)))
    quoting, out = csv.QUOTE_ALL if every else csv.QUOTE_MINIMAL, io.StringIO()
    if pandas:
        pd.DataFrame(grid[1:], columns=grid[0]).to_csv(
            out, sep=separator, quoting=quoting, index=False
        )
    else:
        csv.writer(out, delimiter=separator, quoting=quoting).writerows(grid)
    (path := folder / "a.csv").write_bytes(out.getvalue().encode(encoding))
    try:
        found, said = read_back(path)
    except UserError as error:
        found, said = None, str(error)
    if found != grid:  # A few bytes do not tell an old encoding, and then the guess must be shown.
        assert encoding in PIECES and "--encoding" in said
        assert read_back(path, encoding=encoding)[0] == grid


@given(grids(), st.booleans())
def test_workbooks_are_read_back_exactly(folder, grid, pandas):
    # openpyxl does not escape a carriage return, so XML itself loses it.
    grid = [[cell.replace("\r", "") for cell in row] for row in grid]
    if pandas:
        pd.DataFrame(grid[1:], columns=grid[0]).to_excel(
            folder / "a.xlsx", index=False, engine="openpyxl"
        )
    else:
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append(row)
        book.save(folder / "a.xlsx")
    assert read_back(folder / "a.xlsx")[0] == grid


@settings(max_examples=200)
@given(grids(), st.sampled_from(["csv", "txt", "json"]), st.data())
def test_a_damaged_file_is_refused_or_accounted_for(folder, grid, ending, data):
    records = [dict(zip(grid[0], row, strict=True)) for row in grid[1:]]
    whole = (json.dumps(records) if ending == "json" else "\n".join(map(",".join, grid))).encode()
    at = data.draw(st.integers(0, len(whole)))
    damaged = (
        whole[:at] + data.draw(st.binary(max_size=3)) + whole[at + data.draw(st.integers(0, 9)) :]
    )
    (path := folder / f"damaged.{ending}").write_bytes(damaged)
    with contextlib.suppress(UserError):
        table, dropped = tables.open_table(path, Hints()), {}
        kept = list(read_examples(table, find_columns(table, need_label=False), dropped))
        assert len(kept) + sum(map(len, dropped.values())) == table.finished[0].rows
