"""Excel's sheets, row by row as loaders read them. Hidden sheets, rows and columns are like any other."""

import re
from functools import cached_property
from io import BytesIO

from lxml import etree

from latentscan.readers.archives import Member
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import read_whole
from latentscan.readers.packages.markup import Element, add_remainder, local_name, parse

_ROOT = re.compile(rb"<(?:\w+:)?(\w+)[\s>]")
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_REFERENCE = re.compile(r"\$?[A-Z]{1,3}\$?\d+")


class Workbook:
    def __init__(self, members: list[Member]) -> None:
        self._members = members
        self._used: set[int] = set()
        self._has_strings = False

    def add_part(self, path: str, content: bytes, place: str, into: Extraction) -> bool:
        """Returns whether the part was one of a workbook's own."""
        if _root_name(content) == b"worksheet":
            self._add_sheet(content, place, into)
            return True
        if _root_name(content) == b"sst" and self._table and path == self._table.path and not self._has_strings:
            self._has_strings = True
            root = parse(content)
            for text in root.iter("{*}t"):
                text.text = None
            add_remainder(root, content, "shared strings", into)
            return True
        return False

    def add_unused_strings(self, into: Extraction) -> None:
        for index, text in enumerate(self._strings if self._has_strings else []):
            if index not in self._used:
                into.add("shared strings", text, "\n")

    @cached_property
    def _table(self) -> Member | None:
        for member in sorted(self._members, key=lambda member: member.path != "xl/sharedStrings.xml"):
            with member.open() as stream:
                if _root_name(stream.read(1000)) == b"sst":
                    return member
        return None

    @cached_property
    def _strings(self) -> list[str]:
        if self._table is None:
            return []
        with self._table.open() as stream:
            return [_text_of(item) for item in parse(read_whole(stream))]

    def _add_sheet(self, content: bytes, place: str, into: Extraction) -> None:
        if b"<!ENTITY" in content:
            parse(content)  # which refuses them
        formulas: dict[str, str] = {}  # one of each shape, as a column repeats it with other references
        rows = etree.iterparse(BytesIO(content), tag="{*}row", resolve_entities=False, huge_tree=True)
        for count, (_, row) in enumerate(rows, 1):
            values = [self._value(cell, formulas) for cell in row]
            into.add(f"{place}, row {row.get('r', count)}", "\t".join(filter(None, values)), "\n")
            row.clear()
            if count % 1000 == 0:
                into.report_step()
        for formula in formulas.values():
            into.add_aside(f"{place}, formula", formula)
        add_remainder(rows.root, content, place, into)

    def _value(self, cell: Element, formulas: dict[str, str]) -> str:
        value = ""
        for child in cell:
            name, text = local_name(child), child.text or ""
            if name == "f":
                formulas.setdefault(text if '"' in text else _REFERENCE.sub("", text), text)
            elif name != "v":
                value += _text_of(child)
            elif cell.get("t") == "s" and text.strip().isdecimal() and int(text) < len(self._strings):
                self._used.add(int(text))
                value += self._strings[int(text)]
            else:
                value += _unescaped(text)
        return value


def _root_name(content: bytes) -> bytes | None:
    return found[1] if (found := _ROOT.search(content, 0, 1000)) else None


def _text_of(item: Element) -> str:
    return _unescaped("".join(text.text or "" for text in item.iter("{*}t")))


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text
