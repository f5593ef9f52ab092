"""`SiteOptions`: what a crawl file's `[sites."HOST"]` table says."""

from dataclasses import dataclass, fields

from crawler.analysis import selectors
from crawler.config.toml_table import Table
from crawler.config.values import delay
from crawler.formatting import nearest
from crawler.web.urls import canonical, split


@dataclass
class SiteOptions:
    delay: float | None = None
    content: str | None = None
    remove: str | None = None


SITE_KEYS = [one.name for one in fields(SiteOptions)]


def read_sites(sites: Table, arguments: list[str]) -> dict[str, SiteOptions]:
    """The tables by `host` or `host:port`. `arguments` are the keys that belong at the top of the file."""
    found: dict[str, SiteOptions] = {}
    for key in sites:
        if key in SITE_KEYS:
            sites.refuse(key, 'it belongs to one site, under a heading such as [sites."example.org"]')
        host = _host(sites, key)
        if host in found:
            sites.refuse(key, f"there is already a table for {host}")
        found[host] = _read_site(sites.table(key), arguments)
    return found


def _host(sites: Table, key: str) -> str:
    name = sites.expand(key, key).strip()
    url = canonical(name if "://" in name else f"https://{name}")
    if not url or split(url)[1] != "/" or "*" in name or "@" in name:
        sites.refuse(key, "expected a host or host:port, without a path or a wildcard")
    return split(url)[0].partition("://")[2]


def _read_site(table: Table, arguments: list[str]) -> SiteOptions:
    parsers = {"delay": delay, "content": selectors.parse, "remove": selectors.parse}
    for key in table:
        if key in SITE_KEYS:
            continue
        if key in arguments:
            table.refuse(key, "it holds for the whole crawl, so move it above the first [table]")
        hint = nearest(key.lower(), SITE_KEYS)
        if isinstance(table.values[key], dict) and '"' not in table.place:
            hint = 'put a host in quotes, as in [sites."wiki.example.org"]'
        table.refuse(key, f"unknown key; {hint}")
    return SiteOptions(**{key: table.get(key, parsers[key]) for key in table})  # type: ignore[arg-type]
