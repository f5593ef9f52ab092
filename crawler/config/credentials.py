"""A site's `headers`, `cookies` and `login` in a crawl file. No error here quotes a value."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crawler.config.toml_table import TomlTable
from crawler.formatting import nearest
from crawler.web.cookie_file import read_cookies
from crawler.web.cookie_jar import Cookie
from crawler.web.decoding import decode
from crawler.web.masking import is_secret_name
from crawler.web.urls import canonical, split

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CRAWLERS_OWN = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")
_LOGIN_KEYS = ("url", "fields", "form_host")


@dataclass(repr=False)
class Login:
    url: str
    fields: dict[str, str]
    form_host: str = ""  # another host that may be given the password, such as one for single sign-on


def read_headers(table: TomlTable) -> dict[str, str]:
    for name in table:
        if not _HEADER_NAME.fullmatch(name):
            table.refuse(name, "this is not a header's name")
        if name.lower() in _CRAWLERS_OWN:
            table.refuse(name, "the crawler sets this header itself")
    return {name.title(): _text(table, name).strip() for name in table}


def header_secrets(table: TomlTable) -> list[str]:
    """The values that are credentials, by their header's name or because they come from the environment."""
    found: list[str] = []
    for name in table:
        found += table.variables(name).values()
        if is_secret_name(name) and name.lower() != "cookie":
            value = _text(table, name).strip()
            scheme, _, token = value.partition(" ")
            found.append(token if token and "authorization" in name.lower() else value)
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    found.append(b64decode(token).decode().partition(":")[2])
    return found


def read_login(table: TomlTable) -> Login:
    for key in table:
        if key not in _LOGIN_KEYS:
            is_field = is_secret_name(key) or key.startswith("user")
            hint = "it belongs in fields = { ... }" if is_field else nearest(key.lower(), _LOGIN_KEYS)
            table.refuse(key, f"unknown key; {hint}")
    if "url" not in table or not (url := canonical(_text(table, "url"))):
        table.refuse("url", "expected the full URL of the page with the login form")
    if not (fields := table.table("fields")).values:
        table.refuse(
            "fields", 'expected the form\'s fields, such as { user = "me", password = "${PASSWORD}" }'
        )
    form_host = table.get("form_host", host_name) if "form_host" in table else ""
    return Login(url, {name: _text(fields, name) for name in fields}, form_host)


def read_cookie_file(table: TomlTable, host: str, required: bool) -> list[Cookie]:
    """The file's live cookies for the host. Those of all other sites are dropped at once."""
    path = table.get("cookies", table.path)
    if "=" in table.values["cookies"] and not Path(path[:255]).is_file():
        table.refuse("cookies", 'expected the name of a cookies.txt; or write headers = { Cookie = "..." }')
    try:
        every = list(read_cookies(decode(Path(path).read_bytes(), "text/plain; charset=utf-8")))
    except OSError as error:
        table.refuse("cookies", f"cannot read {path}: {error.strerror}")
    except ValueError as error:
        table.refuse("cookies", f"{path}: {error}")
    own = [cookie for cookie in every if cookie.is_for(host)]
    live = [cookie for cookie in own if not cookie.has_expired()]
    if any("\ufffd" in cookie.name + cookie.value for cookie in live):
        table.refuse("cookies", f"{path} is not UTF-8 text; export the cookies as cookies.txt")
    if required and not live:
        state = (
            f"every cookie for {host} in {path} has expired" if own else f"{path} has no cookie for {host}"
        )
        table.refuse("cookies", f"{state}; sign in with a browser, and export them again")
    return live


def host_name(value: object) -> str:
    """`host` or `host:port`, as in a canonical URL."""
    name = str(value).strip()
    url = canonical(name if "://" in name else f"https://{name}")
    if not url or split(url)[1] != "/" or "*" in name or "@" in name:
        raise ValueError("expected a host or host:port, without a path or a wildcard")
    return split(url)[0].partition("://")[2]


def _text(table: TomlTable, key: str) -> str:
    written = table.values[key]
    if isinstance(written, bool) or not isinstance(written, str | int):
        table.refuse(key, "expected text in quotes")
    if bare := re.fullmatch(r"(?:\w+ )?(?:\$([A-Z][A-Z_]{2,})|%([A-Z][A-Z_]{2,})%)", str(written)):
        table.refuse(key, f"write a variable as ${{NAME}}, not as {'$NAME' if bare[1] else '%NAME%'}")
    text = str(table.expand(key, written)).rstrip("\r\n")  # as a variable that was read from a file ends
    if re.search("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]", text):
        table.refuse(key, "the value has a line break, a control character or bytes that are not UTF-8")
    return text
