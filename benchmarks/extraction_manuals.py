"""How much of a manual's main region reaches the Markdown.

The page and the rendered Markdown are both read by a parser that the analyser does not use.
`python -m benchmarks.extraction_manuals DIRECTORY MAIN [FRAME]` measures another manual, given the CSS
selectors of its main region and of the navigation in it.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urljoin

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from benchmarks.measure import print_table
from crawler.analysis.page import analyse_page
from practice.manuals import CHINESE, POSTGRESQL, PYTHON

REGIONS = {
    PYTHON: ("div.body", "a.headerlink"),
    POSTGRESQL: ("body", ".navheader, .navfooter"),
    CHINESE: ("body", ".navheader, .navfooter"),
}
PARTS = {
    "headings": "h1, h2, h3, h4, h5, h6",
    "signatures": "dt",
    "code": "pre",
    "paragraphs": "p",
    "links": "a[href]:not(svg a)",
}
_RENDERER = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")

Part = tuple[str, str]  # its kind, and what is compared


def compare(path: Path, main: str, frame: str) -> tuple[list[Part], list[Part]]:
    """The parts of a page's main region, and those of them that the Markdown lacks."""
    url, body = f"http://127.0.0.1/manual/{path.name}", path.read_bytes()
    source = LexborHTMLParser(body.decode(errors="replace"))
    for node in reversed(source.css(f"script, style, noscript, {frame}".rstrip(", "))):
        node.decompose()
    if (region := source.css_first(main)) is None:
        return [], []
    markdown = analyse_page(body, "text/html", url)["markdown"]
    rendered = LexborHTMLParser(_RENDERER.render(markdown))
    text = _letters(rendered.text())
    wanted, lost = [], []
    for kind, selector in PARTS.items():
        found = Counter(_key(kind, node, url) for node in rendered.css(selector))
        for key, times in Counter(_key(kind, node, url) for node in region.css(selector)).items():
            if key:
                # Signatures and paragraphs may become other elements, such as list items and cells.
                kept = text.count(key) if kind in ("signatures", "paragraphs") else found[key]
                wanted += [(kind, key)] * times
                lost += [(kind, key)] * (times - kept)
    return wanted, lost


def _key(kind: str, node: LexborNode, url: str) -> str:
    if kind == "links":
        target = unquote(urljoin(url, (node.attributes.get("href") or "").strip())).rstrip("#/")
        return target if target.startswith("http") and (node.text().strip() or node.css_first("img")) else ""
    if kind == "code":
        return "\n".join(
            line.rstrip() for line in node.text().replace("\xa0", " ").expandtabs(4).splitlines()
        ).strip("\n")
    return _letters(node.text())


def _letters(text: str) -> str:
    """The text without white space, and without the marks that exponents, indices and footnotes gain."""
    return re.sub(r"[\s^_()\[\]]+", "", text)


def shares(paths: Iterable[Path], main: str, frame: str) -> dict[str, tuple[int, int]]:
    """For each kind of part, how many reached the Markdown and how many there are."""
    wanted: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for path in paths:
        for counts, parts in zip((wanted, lost), compare(path, main, frame), strict=True):
            counts.update(kind for kind, _ in parts)
    return {kind: (wanted[kind] - lost[kind], wanted[kind]) for kind in PARTS}


def print_manuals(manuals: Iterable[tuple[str, Path, str, str]]) -> None:
    rows = []
    for name, directory, main, frame in manuals:
        found = shares(sorted(directory.rglob("*.html")), main, frame)
        rows.append([name, *(f"{kept:,} of {total:,}" for kept, total in found.values())])
    print_table(["In the Markdown", *PARTS], rows)


def main() -> None:
    print_manuals((m.package, m.directory, *selectors) for m, selectors in REGIONS.items() if m.installed)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print_manuals([(sys.argv[1], Path(sys.argv[1]), sys.argv[2], ", ".join(sys.argv[3:]))])
    else:
        main()
