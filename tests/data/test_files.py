"""Files as people save them give the same examples as a clean one."""

import csv
import datetime
import io
import json
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from das_jax.data import layout, tables, writers
from das_jax.data.columns import find_columns
from das_jax.data.examples import read_examples
from das_jax.data.rows import Hints
from das_jax.support import files, limits
from das_jax.support.errors import UserError

ROWS = [
    ("我有高血压，最近总是头晕，可以吃党参吗？", "007"),
    ('She said "no", then; left\nfor the café', "NA"),
    ("孩子发烧三天了，咳嗽得很厉害，应该挂什么科？", "1.10"),
    ("my card has still not arrived after two weeks", "007"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def read(path, **hints):
    table = tables.open_table(layout.split_paths(path)["all"][0], Hints(**hints))
    return [e[:2] for e in read_examples(table, find_columns(table, need_label=True), {})]


def delimited(rows, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


def workbook(path, edit=lambda sheet: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(sheet)
    book.save(path)
    return path


SAVED = {
    "plain.csv": delimited(ROWS),
    "UPPER.CSV": delimited(ROWS, (" Text", "LABEL ")),
    "semicolons.csv": delimited(ROWS, delimiter=";"),
    "sep-line.csv": "sep=;\n" + delimited(ROWS, delimiter=";"),
    "tabs.tsv": delimited(ROWS, delimiter="\t"),
    "excel-unicode.txt": delimited(ROWS, delimiter="\t"),
    "title.csv": "Export of cases,\n\nmade on,Monday\n" + delimited(ROWS),
    "title-and-other-names.csv": "Cases\n" + delimited(ROWS, ("question", "category")),
    "swapped.csv": delimited([row[::-1] for row in ROWS], ("category", "question")),
    "no-header.csv": delimited(ROWS, None),
    "empty-rows.csv": "\n,\n" + delimited([ROWS[0], (), ("", " "), *ROWS[1:]]) + ",\n\n",
    "trailing.csv": delimited([(*row, "") for row in ROWS], ("text", "label", "")),
    "joined-files.csv": delimited(ROWS[:2]) + delimited(ROWS[2:]),
    "pandas.csv": pd.DataFrame(ROWS, columns=["question", "kind"]).to_csv(),
    "lines.jsonl": "\r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in RECORDS),
    "keys.jsonl": "\n".join(json.dumps({"Label": label, "TEXT": text}) for text, label in ROWS),
    "array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "pandas.json": pd.DataFrame(RECORDS).to_json(),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", SAVED)
def test_text_files(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(SAVED[name].encode(encoding))
    assert read(tmp_path / name) == ROWS


def test_an_encoding_that_shows_only_late_in_a_large_file(tmp_path):
    rows = [("plain words " * 20, "a")] * 6000 + ROWS
    (tmp_path / "a.csv").write_bytes(delimited(rows).encode("gb18030"))
    assert read(tmp_path / "a.csv") == rows


def test_a_damaged_byte_in_utf8_is_refused_and_not_read_as_another_script(tmp_path):
    (tmp_path / "a.csv").write_bytes(delimited(ROWS * 20).encode() + b"\xe9 x,a\n")
    with pytest.raises(UserError, match="not utf-8 text throughout"):
        read(tmp_path / "a.csv")


def test_json_records_across_buffer_edges(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(RECORDS * 8000))
    assert read(tmp_path / "a.json") == ROWS * 8000


def test_workbooks_and_parquet(tmp_path):
    header = ("Text", "Label")
    sheets = {
        "notes": [["Read me"]],
        "a": [["Cases"], [], header, *ROWS[:2]],
        "b": [header, *ROWS[2:]],
    }
    assert read(workbook(tmp_path / "a.xlsx", **sheets)) == ROWS
    pd.DataFrame(RECORDS).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == ROWS


def test_a_formula_gives_its_result_and_a_text_saved_as_one_stays_text(tmp_path):
    assert read(workbook(tmp_path / "a.xlsx", a=[["text", "label"], ["=1+1", "a"]])) == [
        ("=1+1", "a")
    ]
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label"])
        sheet.write_formula(2, 0, '="x"&"y"', value="xy")
        sheet.write(2, 1, "a")
    assert read(tmp_path / "b.xlsx") == [("xy", "a")]


def test_numbers_keep_the_form_they_were_typed_in(tmp_path):
    book = openpyxl.load_workbook(
        workbook(tmp_path / "a.xlsx", a=[["text", "label"], ["x", 7], ["y", 1.1]])
    )
    book.active["B2"].number_format, book.active["B3"].number_format = "000", "0.00"
    book.save(tmp_path / "a.xlsx")
    assert [str(label) for _, label in read(tmp_path / "a.xlsx")] == ["007", "1.10"]
    (tmp_path / "a.jsonl").write_text(
        '{"text": "x\\ud83d", "label": 1.10}\n{"text": "y", "label": NaN}'
    )
    assert [(t, str(label)) for t, label in read(tmp_path / "a.jsonl")] == [("x\ufffd", "1.10")]


def test_fasttext_lines_label_folders_and_unquoted_tsv(tmp_path):
    (tmp_path / "a.train").write_text(
        "__label__007 one, two\n\nthree __label__NA\n__label__a __label__b x"
    )
    assert read(tmp_path / "a.train") == [("one, two", "007"), ("three", "NA")]
    for name, text in ("d/007/a.txt", ROWS[0][0]), ("d/NA/1", "two"), ("d/.DS_Store", "x"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(text.encode("utf-16"))
    assert read(tmp_path / "d") == [ROWS[0], ("two", "NA")]
    (tmp_path / "a.tsv").write_text('text\tlabel\n"Great" film\ta\n"open\tb\nlast\ta\n')
    assert read(tmp_path / "a.tsv") == [('"Great" film', "a"), ('"open', "b"), ("last", "a")]


@pytest.mark.parametrize(
    "content",
    [
        "text\nwhere is it, please?\nmy card is lost\n",
        'Complaint\n"where is it, please?"\nmy card is lost\n',
        '"where is it, please?"\nmy card is lost\n',
    ],
)
def test_one_column_loses_no_row_with_or_without_a_header(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    table = tables.open_table(tmp_path / "a.csv", Hints())
    texts = list(map(find_columns(table, need_label=False).text_of, table))
    assert texts == ["where is it, please?", "my card is lost"]


def test_a_first_row_with_a_label_of_its_own_is_not_taken_for_the_header(tmp_path):
    rows = [("孩子发烧应该挂什么科", "rare"), *ROWS]
    (tmp_path / "a.csv").write_bytes(delimited(rows, None).encode())
    assert read(tmp_path / "a.csv") == rows


def test_named_columns_are_joined(tmp_path):
    (tmp_path / "a.csv").write_text("id,Subject,Body,Team\n1,hello,world,a\n")
    assert read(tmp_path / "a.csv", text_columns=("subject", "body"), label_column="team") == [
        ("hello\nworld", "a")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "a,b,c\n1,2,3\n", "no column named 'text'.*'a'.*'b'.*'c'.*--text_column"),
        ("a.csv", "id,text\n1,one\n2,two\n", "no column named 'label'.*--label_column"),
        ("a.csv", "text,label\nx,a\none, two,b\n", "row 3 has more cells"),
        ("a.csv", 'text,label\nx,a\n"open\nand cut\n', "row 3: a quotation mark"),
        ("a.jsonl", '{"text": "x", "label": 1}\n\n{"text": \n', "line 3.*not valid JSON"),
        ("a.jsonl", '{"text": "x", "label": 1}\n"y"', "line 2.*not a JSON object"),
        ("a.jsonl", '{"text": ["x"], "label": 1}', "line 1.*as a string"),
        ("a.xlsx", "not a workbook", "damaged"),
        ("a.parquet", "not parquet", "damaged"),
        ("a.pdf", "x", "Save it as one of"),
        ("a.csv", f"text,label\n{'x' * (limits.TEXT_CHARACTERS + 1)},a", "row 2.*limit is 250,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_a_message_with_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path / name)


FORMULAS = [
    "=1+1",
    "+A1",
    "-2+3",
    "@SUM(A1)",
    " =1",
    "{=1+1}",
    "<r><t>x</t></r>",
    "http://a.b",
    "a\x0bb",
]


def test_text_stays_text_in_a_workbook(tmp_path):
    when = datetime.datetime(2020, 1, 2, 3, 4)
    values = [*FORMULAS, "007", Decimal("1.10"), 5, True, when, 10**18]
    writers.write_records(
        tmp_path / "a.xlsx", lambda: {"=text": None}, ({"=text": v} for v in values)
    )
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert {cell.data_type for cell in cells[: len(FORMULAS) + 2]} == {"s"}
    assert not any(cell.hyperlink for cell in cells)
    back = [row.cells["=text"] for row in tables.open_table(tmp_path / "a.xlsx", Hints(("=text",)))]
    assert list(map(str, back)) == list(map(str, values))


def test_a_csv_cell_is_never_a_formula(tmp_path):
    writers.write_records(
        tmp_path / "a.csv", lambda: {"=a": None}, ({"=a": v} for v in [*FORMULAS[:5], "-1.50"])
    )
    expected = ["'=a", *(f"'{formula}" for formula in FORMULAS[:5]), "-1.50"]
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == expected


def test_a_text_too_long_for_an_excel_cell_goes_on_in_further_columns(tmp_path):
    records = [{"a": "x" * 32_767, "b": 1}, {"a": "盗" * 40_000, "b": 2}, {"a": "😀" * 20_000}]
    writers.write_records(tmp_path / "a.xlsx", lambda: writers.header_of(records), records)
    names, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    assert names == ("a", "b", "a (part 2)", "a (part 3)")
    assert [a + (b or "") + (c or "") for a, _, b, c in rows] == [r["a"] for r in records]
    assert rows[0] == (records[0]["a"], 1, None, None) and rows[2][2]


@pytest.mark.parametrize("suffix", writers.WRITERS)
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, suffix):
    def records():
        yield {"a": "x"}
        raise UserError("a bad row")

    path = tmp_path / f"a{suffix}"
    files.write_text(path, "old")
    with pytest.raises(UserError, match="a bad row"):
        writers.write_records(path, lambda: {"a": None}, records())
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]
