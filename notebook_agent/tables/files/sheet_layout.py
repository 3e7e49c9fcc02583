"""Reads from a workbook's XML what calamine does not tell: number formats, hidden rows and uncalculated formulas.

Names are matched without their namespace, which is another in Strict Open XML.
"""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.cell import coordinate_to_tuple

Position = tuple[int, int]  # Row and column, from 1.
EAST_ASIAN_DATE = "[an East Asian date]"
_FORMATS = BUILTIN_FORMATS | dict.fromkeys([*range(27, 37), *range(50, 59)], EAST_ASIAN_DATE)
_TRUE = ("1", "true")


@dataclass
class SheetLayout:
    height: int = 0
    width: int = 0
    hidden_rows: set[int] = field(default_factory=set)
    uncalculated: list[Position] = field(default_factory=list)
    formats: dict[Position, str] = field(default_factory=dict)
    digits: dict[Position, str] = field(default_factory=dict)  # As saved, of a number that is long or has a format.


class WorkbookXml:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book_path = next(path for kind, path in self._links("").values() if kind == "officeDocument")
        book, links = fromstring(archive.read(book_path)), self._links(book_path)
        self._sheet_paths = {
            sheet.attrib["name"]: links[link][1]
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id") and link in links
        }
        # A program that cannot work out its formulas leaves 0 in them, and this mark.
        self._is_stale = any(it.get("fullCalcOnLoad") in _TRUE for it in book.iterfind("{*}calcPr"))
        self._formats = next((self._formats_in(path) for kind, path in links.values() if kind == "styles"), {})

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the kind and the path of each part that this one links to, by the link's id."""
        folder, name = posixpath.split(part)
        return {
            link.attrib["Id"]: (
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in fromstring(self._archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
        }

    def _formats_in(self, path: str) -> dict[str, str]:
        """Return the number format of each style that has one, by the style's number."""
        styles = fromstring(self._archive.read(path))
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = _FORMATS | {int(it.attrib["numFmtId"]): it.get("formatCode", "") for it in own}
        used = [codes.get(int(style.get("numFmtId", 0)), "General") for style in styles.iterfind("{*}cellXfs/{*}xf")]
        return {str(n): code for n, code in enumerate(used) if code != "General"}

    def layout_of(self, sheet: str) -> SheetLayout:
        layout, number = SheetLayout(), 0
        with self._archive.open(self._sheet_paths[sheet]) as xml:
            for row in (element for _, element in iterparse(xml) if element.tag.rpartition("}")[2] == "row"):
                number, column = int(row.get("r", number + 1)), 0
                if row.get("hidden") in _TRUE:
                    layout.hidden_rows.add(number)
                for cell in row:
                    column = coordinate_to_tuple(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
                    self._add(cell, (number, column), layout)
                row.clear()
        return layout

    def _add(self, cell: Element, at: Position, layout: SheetLayout) -> None:
        parts = {part.tag.rpartition("}")[2]: part.text or "" for part in cell}
        saved = parts.get("v", "")
        if saved or parts.keys() & {"f", "is"}:
            layout.height, layout.width = max(layout.height, at[0]), max(layout.width, at[1])
        if "f" in parts and cell.get("t") != "str" and (not saved or (self._is_stale and saved == "0")):
            layout.uncalculated.append(at)
        if code := self._formats.get(cell.get("s", "0")):
            layout.formats[at] = code
        if (code or len(saved) > 15) and re.fullmatch(r"-?[0-9]+", saved):
            layout.digits[at] = saved
