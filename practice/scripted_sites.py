"""Sites built on real browser libraries. Each is its files by path, and what a visitor can reach."""

import json
import random
from typing import NamedTuple

from practice import words
from practice.npm import library

_START = '<!doctype html><html lang="en"><meta charset="utf-8"><title>{}</title>'


class ScriptedSite(NamedTuple):
    files: dict[str, str]
    pages: dict[str, str]  # by path or route: a text that the page must show


def docsify(chapters: int = 20, mode: str = "hash", sections: int = 2) -> ScriptedSite:
    """A manual with a sidebar. In `history` mode, its server must answer every other path with `/`."""
    options = {"name": "Manual", "loadSidebar": True, "subMaxLevel": 2, "routerMode": mode, "noEmoji": True}
    files = {
        "/": _START.format("Manual") + '<link rel="stylesheet" href="/core.css"><body><div id="app"></div>'
        f'<script>$docsify = {json.dumps(options)}</script><script src="/docsify.js"></script>',
        "/docsify.js": library("docsify@5.1.0", "dist/docsify.min.js"),
        "/core.css": library("docsify@5.1.0", "dist/themes/core.min.css"),
        "/_sidebar.md": "".join(f"- [Chapter {n}](/chapter{n})\n" for n in range(chapters)),
    }
    pages = {}
    for name in ["README", *(f"chapter{n}" for n in range(chapters))]:
        rng = random.Random(name)
        parts = (f"## {words.title(rng)}\n\n{_prose(rng)}" for _ in range(sections))
        files[f"/{name}.md"] = "\n\n".join([f"# {words.title(rng)}", first := _prose(rng), *parts])
        pages["/" if name == "README" else f"/{'#/' * (mode == 'hash')}{name}"] = first[:40]
    return ScriptedSite(files, pages)


def htmx(entries: int = 60) -> ScriptedSite:
    """One list with a button in its last row, and one that loads as its end is revealed."""
    files = {"/htmx.js": library("htmx.org@2.0.11", "dist/htmx.min.js")}
    pages = _entries(files, 2 * entries)
    for name, first, more in (
        (
            "pressed",
            0,
            '<li><button hx-get="{}" hx-target="closest li" hx-swap="outerHTML">Weiter</button></li>',
        ),
        ("scrolled", entries, '<li hx-get="{}" hx-trigger="revealed" hx-swap="outerHTML"></li>'),
    ):
        for at in range(0, entries, 10):
            rest = more.format(f"/{name}/{at + 10}") if at + 10 < entries else ""
            files[f"/{name}/{at}"] = _rows(first + at, 10) + rest
        files[f"/{name}"] = _list_page(name, files.pop(f"/{name}/0"), '<script src="/htmx.js"></script>')
        pages[f"/{name}"] = f"Entry {first + entries - 1}"
    files["/"] = _START.format("Lists") + '<a href="/pressed">One</a> <a href="/scrolled">Two</a>'
    return ScriptedSite(files, pages)


def infinite_scroll(entries: int = 60) -> ScriptedSite:
    """Metafizzy's Infinite Scroll, which also changes the page's URL as it goes."""
    files = {"/library.js": library("infinite-scroll@5.0.0", "dist/infinite-scroll.pkgd.min.js")}
    code = "new InfiniteScroll('ul', {path: '/page/{{#}}', append: 'li', historyTitle: false})"
    scripts = f'<script src="/library.js"></script><script>{code}</script>'
    for at in range(0, entries, 10):
        files[f"/page/{at // 10 + 1}" if at else "/"] = _list_page("Feed", _rows(at, 10), scripts)
    return ScriptedSite(files, _entries(files, entries) | {"/": f"Entry {entries - 1}"})


def clusterize(entries: int = 1000, linked: int = 20) -> ScriptedSite:
    """A virtual list in a scroller that a style sheet makes. One row in so many has a link."""
    rows = [
        f'<li><a href="/entry/{n // linked}">Row {n}</a></li>' if not n % linked else f"<li>Row {n}</li>"
        for n in range(entries)
    ]
    code = """fetch('/rows.json').then(answer => answer.json())
        .then(rows => new Clusterize({rows, scrollId: 's', contentId: 'c'}))"""
    files = {
        "/": _START.format("Rows") + '<link rel="stylesheet" href="/library.css"><main><h1>Rows</h1>'
        '<div id="s" class="clusterize-scroll"><ul id="c" class="clusterize-content"></ul></div></main>'
        f'<script src="/library.js"></script><script>{code}</script>',
        "/library.js": library("clusterize.js@1.0.0", "clusterize.min.js"),
        "/library.css": library("clusterize.js@1.0.0", "clusterize.css"),
        "/rows.json": json.dumps(rows),
    }
    return ScriptedSite(files, _entries(files, entries // linked) | {"/": f"Row {entries - 1}"})


def _prose(rng: random.Random) -> str:
    return " ".join(words.sentence(rng) for _ in range(6))


def _entries(files: dict[str, str], count: int) -> dict[str, str]:
    """Add static pages that only a list leads to."""
    texts = {f"/entry/{n}": _prose(random.Random(n)) for n in range(count)}
    files |= {path: f"{_START.format(path)}<p>{text}</p>" for path, text in texts.items()}
    return {path: text[:40] for path, text in texts.items()}


def _rows(first: int, count: int) -> str:
    return "".join(
        f'<li style="height:300px"><a href="/entry/{n}">Entry {n}</a></li>'
        for n in range(first, first + count)
    )


def _list_page(title: str, rows: str, scripts: str) -> str:
    return f"{_START.format(title)}<body><main><h1>{title}</h1><ul>{rows}</ul></main>{scripts}"
