"""Reads one page into units. This runs in an analysis worker, under its limits."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from crawler.analysis.page import product, structured, tree
from crawler.analysis.page.metadata import Declared
from crawler.analysis.page.tree import Element
from crawler.analysis.tables import entries
from crawler.analysis.tables.cells import Box, Reader
from crawler.analysis.tables.lines import Piece
from crawler.analysis.tables.own_fields import OwnFields
from crawler.analysis.tables.units import BY_LABEL, ENTRY, IMAGE, PAGE, Cell, Label, Unit
from crawler.web.decoding import charset, decode
from crawler.web.routes import route_in
from crawler.web.urls import MAX_URL_LENGTH, canonical

Resolve = Callable[[str], str]

_LABELLED, _REPEATED = 1, 2


def read_page(body: bytes, content_type: str, url: str, own: str = "") -> dict[str, Any]:
    """With `own`, the JSON of an `OwnFields`, only those are read."""
    root, codec = tree.parse(decode(body, content_type)), charset(body, content_type)
    href = next((element.get("href") for element in root.iter("base") if "href" in element.attrib), "")
    base = (href and len(href) <= MAX_URL_LENGTH and canonical(href, url, codec)) or url

    @cache
    def resolve(reference: str) -> str:
        if (
            not reference
            or len(reference) > MAX_URL_LENGTH
            or (reference[0] == "#" and not route_in(reference))
        ):
            return ""
        found = canonical(reference, base, codec)
        return found + route_in(reference) if found else ""

    if own:
        return {"units": _packed(OwnFields(*json.loads(own)).read(root, resolve))}
    return {"units": _packed(_units(root, list(_facts(root, base, codec)), resolve))}


def _packed(units: Iterable[Unit]) -> str:
    """As JSON already, since the parent only stores it at first."""
    return msgspec.json.encode(list(units)).decode()


def _facts(root: Element, base: str, codec: str) -> Iterator[Cell]:
    """What the page declares about itself."""
    declared = Declared(root)
    data = structured.read(root, declared.json_ld, base, codec)
    facts: dict[str, object] = dict(product.read(root, data) or {})
    kind = (
        "products"
        if facts
        else "articles"
        if declared.types & {"article", "newsarticle", "blogposting"}
        else ""
    )
    facts |= {"author": declared.author(), "published": declared.published(), "kind": kind}
    facts |= {"page_title": " ".join((root.findtext(".//title") or "").split())[:1000]}
    return (Cell(f"={name}", str(value)) for name, value in facts.items() if value)


def _units(root: Element, facts: list[Cell], resolve: Resolve) -> Iterator[Unit]:
    reader = Reader(root)
    pieces, rows = reader.pieces, dict(entries.header_tables(root))
    repeated = bytearray(len(pieces))  # whether each piece belongs to an entry or a row, and not to the page
    found = []
    for box in _table_boxes(reader.root, rows):
        repeated[box.start : box.end] = bytes([_REPEATED]) * (box.end - box.start)
        units = [
            unit._replace(cells=[one._replace(link=resolve(one.link)) for one in unit.cells])
            for unit in rows[box.element]
        ]
        found += units
        if len(units) == 1:  # it may as well describe the page
            facts += [cell._replace(path=box.path) for cell in units[0].cells if cell.text]
    in_table = bytes(repeated)
    for group in entries.groups(reader.root, pieces):
        if in_table[group[0].start]:
            continue
        values: defaultdict[str, set[str]] = defaultdict(set)  # each label's first value in each entry
        for box in group:
            own = pieces[box.start : box.end]
            _drop_outer_label(own)
            for label, text in {piece.label: piece.text for piece in reversed(own)}.items():
                values[label].add(text)
        for box in group:
            for at, piece in enumerate(pieces[box.start : box.end], box.start):
                # Labelled facts may be laid out as entries are, but each has a label of its own.
                is_fact = piece.label and len(values[piece.label]) == 1
                repeated[at] = max(repeated[at], _LABELLED if is_fact else _REPEATED)
            if cells := _cells(pieces[box.start : box.end], len(box.path) + 1, resolve):
                found.append(Unit(ENTRY, box.path, cells))
    own = [
        replace(piece, path=BY_LABEL) if mark else piece
        for piece, mark in zip(pieces, repeated, strict=True)
        if mark != _REPEATED
    ]
    yield Unit(PAGE, "", _cells(own, 0, resolve) + facts)
    yield from found


def _drop_outer_label(entry: Sequence[Piece]) -> None:
    """The heading above a list is no label of its first entry."""
    outer = entry[0].label if entry[0].certainty != Label.INLINE else ""
    for piece in entry:
        if piece.label == outer:
            piece.label, piece.certainty = "", Label.NONE


def _table_boxes(root: Box, tables: dict[Element, list[Unit]]) -> Iterator[Box]:
    waiting = [root] if tables else []
    while waiting:
        if (box := waiting.pop()).element in tables:
            yield box
        else:
            waiting += reversed(box.children)


def _cells(pieces: Sequence[Piece], start: int, resolve: Resolve) -> list[Cell]:
    """The pieces that may be values, with their paths from `start` on. Of a frame, only labelled text is."""
    cells = []
    for piece in pieces:
        if piece.is_label or (piece.in_frame and (piece.href or piece.certainty < Label.INLINE)):
            continue
        text = resolve(piece.text) if piece.path.endswith(IMAGE) else piece.text
        if text:
            is_below = piece.opens_line and piece.certainty != Label.INLINE
            cells.append(
                Cell(piece.path[start:], text, resolve(piece.href), piece.label, piece.certainty, is_below)
            )
    return cells
