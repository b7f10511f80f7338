"""The three things that calamine does not tell, read from a workbook's own XML.

They are a number's format, a formula that has no result, and merged cells in an .ods file.
"""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple
from xml.etree import ElementTree

Range = tuple[tuple[int, int], tuple[int, int]]  # Its first and last (row, column), from 0.

_PADDED = re.compile(r"00+|0\.0+")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Correction(NamedTuple):
    """What a cell shows, beyond its value."""

    row: int
    column: int
    pattern: str  # A number format.
    formula: str  # One that was never computed: a text that a program took for a formula.

    def applied(self, value: Any) -> Any:
        """Gives the value as it was typed: 7 formatted as 000 was typed as 007."""
        if self.formula:
            return f"={self.formula}"
        if type(value) not in (int, float):
            return value
        if "." not in self.pattern:
            return f"{value:0{len(self.pattern)}d}" if isinstance(value, int) else value
        shown = Decimal(f"{value:.{len(self.pattern) - 2}f}")
        return shown if float(shown) == value else value


Corrections = Callable[[], Iterator[Correction]]


def corrections(archive: zipfile.ZipFile | None, title: str) -> Corrections:
    """Finds those of one .xlsx sheet, in the order of its rows. Most sheets have none."""
    if not archive or not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= {
        *archive.namelist()
    }:
        return lambda: iter(())
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    part, patterns = _part(archive, book, title), _patterns(archive)
    # XlsxWriter stores 0 as each result, and asks Excel to compute them all.
    stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    styles = "".join(f'| s="{style}"' for style in patterns)
    needed = _holds(archive, part, re.compile(f"</f>|:f>{styles}".encode()))

    def found() -> Iterator[Correction]:
        row = -1
        for element in _elements(archive, part, "}row") if needed else ():
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                inner = {child.tag.rpartition("}")[2]: child.text or "" for child in cell}
                computed = cell.get("t") in ("str", "b", "e") or inner.get("v", "") not in (
                    ("", "0") if stale else ("",)
                )
                formula = "" if computed else inner.get("f", "")
                if formula or cell.get("s") in patterns:
                    yield Correction(row, column, patterns.get(cell.get("s", ""), ""), formula)

    return found


def merged_in_ods(archive: zipfile.ZipFile, title: str) -> list[Range]:
    """Finds the cells of an .ods sheet that span several rows."""
    ranges: list[Range] = []
    if not _holds(archive, "content.xml", re.compile(b"number-rows-spanned")):
        return ranges
    row = 0
    for element in _elements(archive, "content.xml", "}table-row", "}table"):
        if element.tag == f"{_ODS}table":
            if element.get(f"{_ODS}name") == title:
                break
            ranges, row = [], 0
            continue
        column = 0
        for cell in element:
            if (rows := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                ranges.append(((row, column), (row + rows - 1, column)))
            column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        row += int(element.get(f"{_ODS}number-rows-repeated", 1))
    return ranges


def _part(archive: zipfile.ZipFile, book: ElementTree.Element, title: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}
    (link,) = (value for name, value in sheets[title].items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    return posixpath.normpath(posixpath.join("xl", target)).lstrip("/")


def _patterns(archive: zipfile.ZipFile) -> dict[str, str]:
    """The formats that pad a number with zeros, by style."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = {"2": "0.00"} | {x.get("numFmtId", ""): x.get("formatCode", "") for x in own}
    used = (codes.get(x.get("numFmtId", ""), "") for x in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(style): code for style, code in enumerate(used) if _PADDED.fullmatch(code)}


def _holds(archive: zipfile.ZipFile, part: str, pattern: re.Pattern[bytes]) -> bool:
    with archive.open(part) as stream:
        end = b""
        while block := stream.read(1 << 20):
            if pattern.search(end + block):
                return True
            end = block[-32:]
    return False


def _elements(archive: zipfile.ZipFile, part: str, *tags: str) -> Iterator[ElementTree.Element]:
    with archive.open(part) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith(tags):
                yield element
                element.clear()


def _column(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
