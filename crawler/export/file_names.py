"""A page's path in a folder of Markdown files.

The path depends on the URL alone. One from which the URL could not be read back, even on a file system
that ignores case and Unicode forms, ends with `~` and a hash of the URL. So no two pages share a path.
"""

import re
import unicodedata
from base64 import b32encode
from hashlib import sha256
from urllib.parse import quote, unquote

from crawler.web.routes import is_route
from crawler.web.urls import split

SUFFIX = ".md"
_INDEX = "index"
_NAME_BYTES = 100
_FOLDERS_BYTES = 300
_SITE = re.compile(r"(https?)://(.*?)(?::(\d+))?")
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)", re.IGNORECASE)  # names that Windows keeps


def file_name(url: str) -> str:
    """A relative path such as `example.org/guide/intro.html.md`."""
    site, target = split(re.sub("/?#!?/?", "/", url) if is_route(url) else url)
    path, mark, query = target.partition("?")
    *segments, last = path.split("/")[1:]
    found = _SITE.fullmatch(site)
    assert found
    scheme, host, port = found.groups()
    folders = [_folder(segment) for segment in (host, *segments)]
    name = _safe(unquote(f"{last or _INDEX} {query}"))
    exact = [*map(quote, folders), quote(name.casefold())] == [host, *segments, last or _INDEX]
    while len("/".join(folders).encode()) > _FOLDERS_BYTES:
        folders.pop()
        exact = False
    folders[0] = "+".join(filter(None, [folders[0], port, "http" if scheme == "http" else ""]))
    if mark or is_route(url) or last == _INDEX or not exact:
        name += "~" + b32encode(sha256(url.encode()).digest())[:12].decode().lower()
    return "/".join([*folders, name + SUFFIX])


def _folder(segment: str) -> str:
    name = _cut(_safe(unquote(segment).casefold()).casefold())  # folding may make it longer
    return f"{name}_" if name.endswith(SUFFIX) else name  # only files end so


def _safe(text: str) -> str:
    """Letters, digits and `._-`, of a bounded length, and neither hidden nor like a flag."""
    kept = (
        letter if letter in "._-" or unicodedata.category(letter)[0] in "LMN" else " "
        for letter in unicodedata.normalize("NFKC", text)
    )
    name = _cut("-".join("".join(kept).split()))
    return f"_{name}" if not name or _DEVICE.match(name) else name


def _cut(name: str) -> str:
    return name.encode()[: _NAME_BYTES + name.startswith("_")].decode(errors="ignore").strip(".-")
