"""Workbooks give the rows that their sheets show."""

import datetime
import re
import zipfile

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from reading import HEADED, ROWS, read, zipped
from test_files import workbook

from das_jax.data import tables, writers
from das_jax.data.rows import Hints
from das_jax.support.errors import UserError

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def rezipped(path, edit):
    with zipfile.ZipFile(path) as old:
        parts = {name: edit(old.read(name)) for name in old.namelist()}
    return zipped(path, parts)


def test_every_sheet_with_the_columns_is_read_and_the_others_are_named(tmp_path):
    sheets = {
        "May": HEADED[:11],
        "June": [("Label", "TEXT"), *(row[::-1] for row in ROWS[10:20])],
        "July": [("text", "label", "note"), *((*row, "seen") for row in ROWS[20:25])],
        "August": ROWS[25:],
        "Counts": [("label", "rows"), ("tool", 10)],
        "Old": HEADED,
    }
    workbook("a.xlsx", lambda sheet: setattr(sheet, "sheet_state", "hidden"), **sheets)
    rows, said = read("a.xlsx")
    assert rows == ROWS and "'Counts' (2 rows) has other" in said and "not read: 'Old'" in said
    assert read("a.xlsx", sheet="june")[0] == ROWS[10:20]
    with pytest.raises(UserError, match="no sheet 'x'; its sheets are 'May', 'June'"):
        read("a.xlsx", sheet="x")


@pytest.mark.parametrize("ending", ["xlsx", "ods", "xls"])
def test_merged_labels_in_each_kind_of_workbook(ending):
    rows = sorted(ROWS, key=lambda row: row[1])
    if ending == "xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("a")
        for n, (text, label) in enumerate([HEADED[0], *rows]):
            sheet.write(n, 0, text)
            if n % 10 == 1 or not n:
                sheet.write_merge(n, n + 9 * bool(n), 1, 1, label)
        book.save("a.xls")
    else:
        frame = pd.DataFrame(rows, columns=HEADED[0]).assign(n=0).set_index(["label", "text"])
        frame.to_excel(f"a.{ending}", startrow=2, startcol=1)
    assert read(f"a.{ending}")[0] == rows


def test_workbooks_that_excel_opens():
    def strict(xml):
        old = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
        return re.sub(old, rb"http://purl.oclc.org/ooxml/\1/", xml)

    def without_fills(xml):
        return re.sub(rb"<fill>.*?</fill>", b"<fill/>", xml)

    for edit in strict, without_fills:
        assert read(rezipped(workbook("a.xlsx", a=HEADED), edit))[0] == ROWS


def test_cells_of_a_workbook_come_back_as_they_are_shown():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 1, ["text", "day"])
        shown = [("a\r\nb", 31), ("=D not a formula", 'yyyy"年"m"月"d"日"'), ("_x000D_", 58)]
        for row, (text, pattern) in enumerate(shown, 1):
            sheet.write(row, 1, text)
            sheet.write(row, 2, 45000, book.add_format({"num_format": pattern}))
    day = datetime.datetime(2023, 3, 15)
    expected = [{"text": text, "day": day} for text, _ in shown]
    assert [row.cells for row in tables.open_table("a.xlsx", Hints())] == expected


def test_a_stray_cell_far_to_the_right_is_reported_and_widens_no_other_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(HEADED):
            sheet.write_row(number, 0, row)
        sheet.write(5, 16_000, "x")
    rows, said = read(tmp_path / "a.xlsx")
    assert rows == ROWS and "which are not read: 1 (sheet Sheet1, row 6)" in said


def test_a_text_that_was_written_in_parts_is_rejoined(tmp_path):
    records = [{"text": x, "n": 1} for x in ("short", "盗 " * 30_000, "😀" * 20_000)]
    writers.write_records(tmp_path / "a.xlsx", lambda: writers.header_of(records), records)
    assert [row.cells for row in tables.open_table("a.xlsx", Hints())] == records
