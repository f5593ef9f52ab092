"""`SiteOptions`: what a crawl file's `[sites."HOST"]` table says."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from crawler.analysis import selectors
from crawler.analysis.tables.own_fields import OwnFields
from crawler.config import credentials
from crawler.config.credentials import Login
from crawler.config.toml_table import TomlTable
from crawler.config.values import delay
from crawler.formatting import nearest
from crawler.web.cookie_jar import Cookie
from crawler.web.masking import is_secret_cookie, is_secret_name
from crawler.web.proxy import Proxy
from crawler.web.scope import host_key, without_port
from crawler.web.seeds import Seed
from crawler.web.urls import host_of, split

SITE_KEYS = ("delay", "headers", "cookies", "login", "proxy", "content", "remove", "fields", "each")
_PARSERS: dict[str, Callable[[Any], object]] = {
    "delay": delay,
    "proxy": Proxy.parse,
    "content": selectors.parse,
    "remove": selectors.parse,
}


@dataclass(repr=False)
class SiteOptions:
    delay: float | None = None
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[Cookie] = field(default_factory=list)
    login: Login | None = None
    proxy: Proxy | None = None
    content: str | None = None
    remove: str | None = None
    fields: OwnFields | None = None
    secrets: list[str] = field(default_factory=list)  # the values above that must be written nowhere
    scheme: str = ""  # if the table's name has one

    @property
    def is_private(self) -> bool:
        return bool(self.login or self.cookies or self.secrets)


def host_entry(sites: Container[str], site: str) -> str | None:
    """The name of the table whose credentials are the site's. Here `www.` makes another host."""
    scheme, _, host = site.partition("://")
    bare = without_port(host)
    names = (host, bare) if host != bare else (f"{host}:{443 if scheme == 'https' else 80}", host)
    return next((name for name in names if name in sites), None)


def proxy_of(proxied: dict[str, SiteOptions], site: str) -> Proxy | None:
    """A table's proxy also serves its host with or without `www.`, so that no redirect goes direct."""
    scheme, host = site.partition("://")[0], host_key(site)
    entries = (host_entry(proxied, name) for name in (site, f"{scheme}://{host}", f"{scheme}://www.{host}"))
    return next((proxied[entry].proxy for entry in entries if entry), None)


def without_fallback(sites: dict[str, SiteOptions], seed: Seed) -> Seed:
    """A private site's seed is not tried over http when https fails, as the credentials would follow it."""
    site = sites.get(host_entry(sites, split(seed.url)[0]) or "") if seed.fallback else None
    return seed._replace(fallback=None) if site and site.is_private and site.scheme != "http" else seed


def read_sites(sites: TomlTable, arguments: list[str]) -> dict[str, SiteOptions]:
    """The tables by `host` or `host:port`. `arguments` are the keys that belong at the top of the file."""
    found: dict[str, SiteOptions] = {}
    for key in sites:
        if key in SITE_KEYS:
            sites.refuse(key, 'it belongs to one site, under a heading such as [sites."example.org"]')
        name = sites.expand(key, key).strip().lower()
        try:
            host = credentials.host_name(name)
        except ValueError as error:
            sites.refuse(key, str(error))
        if host in found:
            sites.refuse(key, f"there is already a table for {host}")
        _check_keys(sites.table(key), arguments)
        found[host] = _read_site(sites.table(key), host_of(f"https://{host}"))
        found[host].scheme = name.rpartition("://")[0]
    return found


def _check_keys(table: TomlTable, arguments: list[str]) -> None:
    for key in table:
        if key in SITE_KEYS:
            continue
        if key in arguments:
            table.refuse(key, "it holds for the whole crawl, so move it above the first [table]")
        hint = nearest(key.lower(), SITE_KEYS)
        if isinstance(table.values[key], dict) and '"' not in table.place:
            hint = 'put a host in quotes, as in [sites."wiki.example.org"]'
        table.refuse(key, f"unknown key; {hint}")


def _read_site(table: TomlTable, host: str) -> SiteOptions:
    site, headers = SiteOptions(), table.table("headers")
    for key, parser in _PARSERS.items():
        if key in table:
            setattr(site, key, table.get(key, parser))
    if "fields" in table or "each" in table:
        each = table.get("each", selectors.parse) if "each" in table else ""
        try:
            site.fields = OwnFields.checked(table.expand("fields", table.table("fields").values), each)
        except ValueError as error:
            table.refuse("fields", str(error))
    site.headers, site.secrets = credentials.read_headers(headers), credentials.header_secrets(headers)
    if "login" in table:
        site.login = credentials.read_login(table.table("login"))
        site.secrets += [value for name, value in site.login.fields.items() if is_secret_name(name)]
    if "cookies" in table:
        site.cookies = credentials.read_cookie_file(table, host, required=not site.login)
    for pair in filter(str.strip, site.headers.pop("Cookie", "").split(";")):
        name, _, value = pair.strip().partition("=")
        site.cookies.append(Cookie(host, False, "/", False, 0, name, value))
    site.secrets += [one.value for one in site.cookies if is_secret_cookie(one.name, one.value)]
    return site
