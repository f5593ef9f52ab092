"""All that a reader would see of an element, as lines of text, addresses and notes of formatting."""

from collections.abc import Container

from lxml import etree

from crawler.analysis.page import zones
from crawler.analysis.page.blocks import BOXES, HEADINGS
from crawler.analysis.page.inline import image_source
from crawler.analysis.page.tree import Element
from crawler.web.routes import route_in

_UNSEEN = {"title", "script", "style", "template", "datalist", "annotation", "annotation-xml"}
_LINES = {*BOXES, *HEADINGS, "br", "legend", "option"} - {"td", "th"}
_STRUCK = {"del", "s", "strike"}
_SPACED = {"button", "select", "textarea"}
_MEDIA = {"iframe", "frame", "video", "audio", "source", "embed"}
_STYLES = {"b": "strong", "i": "em"} | {
    tag: tag for tag in ("strong", "em", "u", "ins", "mark", "sup", "sub", "ol", "img", *HEADINGS)
}
_STATES = ("checked", "selected", "disabled", "start", "colspan", "rowspan")
_SHAPES = ("d", "points", "href", "xlink:href")


class Visible:
    """White space counts as it is shown: whole in code, and as one space elsewhere."""

    def __init__(self, left_out: Container[Element]) -> None:
        self.lines: list[str] = []
        self.links: list[str] = []
        self.pictures: list[str] = []  # and other media
        self.formatting: list[tuple[str, int, int]] = []  # each with its line and word
        self._left_out = left_out
        self._pieces: list[str] = []
        self._words = 0
        self._listings = 0  # open <pre> elements
        self._cells = 0  # open cells, in which a paragraph does not end the row
        self._marks: list[str] = []  # for each open element: what to write at its end

    def read(self, region: Element) -> None:
        walk = etree.iterwalk(region, events=("start", "end"))
        for event, element in walk:
            if event == "end":
                self._leave(element)
                self._write(element.tail if element is not region else "")
            elif element is region or self._is_shown(element):
                self._enter(element)
            else:
                self._marks.append("skipped")
                walk.skip_subtree()
        self._end_line()

    def _is_shown(self, element: Element) -> bool:
        if element.tag in _UNSEEN or element in self._left_out:
            return False
        if not element.keys():
            return True
        if element.tag == "time" and (moment := element.get("datetime")):
            # An age such as "3 hours ago" changes while the time that it stands for does not.
            self._write(moment)
            return False
        is_advertisement = element.tag == "a" and "sponsored" in element.get("rel", "")
        return not is_advertisement and not zones.is_out_of_sight(element)

    def _enter(self, element: Element) -> None:
        tag, mark = element.tag, ""
        if tag in _LINES:
            self._break(tag)
            self._listings += tag == "pre"
        elif tag in ("td", "th"):
            self._write("" if element.getprevious() is None else " | ")
            self._cells += 1
        elif tag in _STRUCK or "line-through" in element.get("style", ""):
            self._write(mark := "~~")
        elif tag in _SPACED:
            self._write(mark := " ")
        self._marks.append(mark)
        if tag in _STYLES:
            self._note(_STYLES[tag])
        if element.keys():
            self._read_attributes(element)
        self._write(element.text)

    def _read_attributes(self, element: Element) -> None:
        tag, get = element.tag, element.get
        if tag == "a" and (not (href := get("href", "#")).startswith("#") or route_in(href)):
            self.links.append(href)
        elif (tag == "img" and (source := image_source(element))) or (
            tag in _MEDIA and (source := get("src"))
        ):
            self.pictures.append(source)
        elif tag == "input" and get("type", "").lower() not in ("hidden", "checkbox", "radio", "password"):
            self._write(f" {get('value', '')} ")
        elif tag in ("path", "polygon", "polyline", "use"):
            self._note(" ".join(get(name, "") for name in _SHAPES))
        for name in _STATES:
            if (value := get(name)) is not None:
                self._note(f"{name} {value if value.isdigit() else ''}")

    def _leave(self, element: Element) -> None:
        tag, mark = element.tag, self._marks.pop()
        if mark == "skipped":
            return
        self._write(mark)
        if tag in _STYLES:
            self._note("")
        if tag == "pre":
            self._end_line()
            self._listings -= 1
        elif tag in _LINES and tag != "br":
            self._break(tag)
        elif tag in ("td", "th"):
            self._cells -= 1

    def _break(self, tag: str) -> None:
        if self._listings:
            ends_a_line = not self._pieces or self._pieces[-1].endswith("\n")
            self._write("\n" if tag == "br" or not ends_a_line else "")
        elif self._cells and tag in ("p", "div") and self._words < 20:
            self._write(" ")
        else:
            self._end_line()

    def _write(self, text: str | None) -> None:
        if text:
            self._pieces.append(text)
            self._words += len(text.split())

    def _note(self, what: str) -> None:
        self.formatting.append((what, len(self.lines), self._words))

    def _end_line(self) -> None:
        text = "".join(self._pieces)
        self._pieces, self._words = [], 0
        if self._listings:
            self.lines += [line.rstrip() for line in text.strip("\r\n").splitlines()]
        elif line := " ".join(text.split()):
            self.lines.append(line)
