"""The canonical form of a URL: what a browser would request, less tracking and session parameters."""

import re
from collections.abc import Iterable
from urllib.parse import quote_from_bytes, unquote

import can_ada

MAX_URL_LENGTH = 2048

_SCHEMES = ("http://", "https://")
# Names that never choose content. `sid`, `ref`, `source` and `session` sometimes do, so they stay.
_NOISE = re.compile(
    r"(?<![^&])(?:utm_[a-z_]+|gclid|gclsrc|gad_source|gbraid|wbraid|dclid|fbclid|msclkid|yclid|twclid|ttclid"
    r"|igshid|srsltid|li_fat_id|mc_cid|mc_eid|mkt_tok|_ga|_gl|_hsenc|_hsmi|__hstc|__hssc|__hsfp"
    r"|mtm_campaign|pk_campaign|phpsessid|jsessionid|aspsessionid[a-z]*|cftoken|oscsid|zenid)"
    # Some servers separate parameters with `;`, so a value that has one may hold more than noise.
    r"(?:=[^&;]*)?(?![^&])",
    re.IGNORECASE,
)
_PATH_SESSION = re.compile(r";(?:jsessionid|phpsessid)=[^;/]*", re.IGNORECASE)
_USERINFO = re.compile(r"(?:(?<=://)|(?<=:\\\\))[^\s/?#\\]*@")
# A password typed with a raw `/`, `?` or `#` makes the URL invalid, but is still a secret.
_RAW_USERINFO = re.compile(r"(?<=://)[^\s/?#:@\[]*+:(?!\d*+(?:[/?#\s]|$))[^\s@]{1,256}+@")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
# Punycode is quadratic, and no real name comes near this length.
_HUGE_HOST = re.compile(r"[\x00- ]*+(?:[a-zA-Z\t\r\n]*+:|[/\\][\t\r\n]*+[/\\])[/\\\t\r\n]*+[^/\\?#]{300}")


# References that mean the same on every page (group 1), or on every page of one folder.
_SHARED_REFERENCE = re.compile(r"(?:(https?://)[!-~]++|[\w./][!-9;-~]*+)", re.ASCII).fullmatch
_MOST_RESOLVED = 30_000


class _Resolved:
    """Recent references, each with its canonical URL."""

    def __init__(self) -> None:
        self.absolute: dict[str, str] = {}
        self.count = 0
        self._by_folder: dict[str, dict[str, str]] = {}

    def in_folder_of(self, base: str) -> dict[str, str]:
        if self.count + 4 * len(self._by_folder) > _MOST_RESOLVED:
            self.absolute, self._by_folder, self.count = {}, {}, 0
        return self._by_folder.setdefault(base.partition("#")[0].partition("?")[0].rpartition("/")[0], {})


_RESOLVED = _Resolved()


def canonical(reference: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
    """Resolve a reference as a browser does on a page in `encoding`; None unless the result is http(s)."""
    try:
        reference = _prepare(reference, encoding)
        if base is None:
            return _finish(can_ada.parse(reference))
        return _finish(can_ada.parse(_prepare(base, "utf-8")) + reference)
    except ValueError:
        return None


def canonical_each(references: Iterable[str], base: str, encoding: str = "utf-8") -> list[str | None]:
    """`canonical` of each reference. Pages share most of their links, so the results are remembered."""
    try:
        parsed = can_ada.parse(_prepare(base, "utf-8"))
    except ValueError:
        return [canonical(reference, None, encoding) for reference in references]
    near, absolute = _RESOLVED.in_folder_of(parsed.href), _RESOLVED.absolute

    def resolve(reference: str) -> str | None:
        try:
            url = _finish(parsed + _prepare(reference, encoding))
        except ValueError:
            return None
        if url and len(url) + len(reference) < 600 and (kind := _SHARED_REFERENCE(reference)):
            (absolute if kind[1] else near)[reference] = url
            _RESOLVED.count += 1
        return url

    return [near.get(one) or absolute.get(one) or resolve(one) for one in references]


def split(url: str) -> tuple[str, str]:
    """A canonical URL's site (`scheme://host[:port]`) and its path with the query."""
    slash = url.index("/", 8)
    return url[:slash], url[slash:]


def host_of(site: str) -> str:
    """The site's host name or address, without port or brackets."""
    authority = site.partition("://")[2]
    if authority.startswith("["):
        return authority[1 : authority.index("]")]
    return authority.partition(":")[0]


def credentials(url: str) -> tuple[str, str] | None:
    """The user name and password written in a URL, percent-decoded."""
    if "@" not in url:
        return None
    try:
        parsed = can_ada.parse(_prepare(url, "utf-8"))
    except ValueError:
        return None
    return (unquote(parsed.username), unquote(parsed.password)) if parsed.has_credentials() else None


def redact(text: str) -> str:
    """The text without the `user:password@` of any URL in it."""
    if "@" not in text:
        return text
    return _USERINFO.sub("", _RAW_USERINFO.sub("", text))


def _prepare(reference: str, encoding: str) -> str:
    """Do what the URL parser, which knows only UTF-8, cannot: put the query in the page's charset."""
    if reference.isascii():
        return reference
    if len(reference) > 4 * MAX_URL_LENGTH or _HUGE_HOST.match(reference):
        raise ValueError("too long to be worth encoding")
    reference = _SURROGATE.sub("\ufffd", reference)
    if encoding.lower().startswith("utf"):
        return reference
    before, hash_mark, _ = reference.partition("#")
    path, mark, query = before.partition("?")
    return path + mark + _NON_ASCII.sub(lambda run: _escape(run[0], encoding), query) + hash_mark


def _escape(text: str, encoding: str) -> str:
    try:
        raw = text.encode(encoding, "xmlcharrefreplace")
    except LookupError:
        raw = text.encode()
    # Trail bytes in the ASCII range stay as they are, as in a browser.
    escaped = quote_from_bytes(raw, safe="!$%&()*+,/:;=?@[\\]^`{|}")
    return re.sub(r"&%23(\d+);", r"%26%23\1%3B", escaped)


def _finish(parsed: can_ada.URL) -> str | None:
    url = parsed.href
    if not url.startswith(_SCHEMES):
        return None
    if "@" in url and parsed.has_credentials():
        parsed.username = parsed.password = ""
        url = parsed.href
    if "#" in url:
        url = url[: url.index("#")]
    if "?" in url or ";" in url:
        return _without_noise(url)
    return url


def _without_noise(url: str) -> str:
    start, mark, query = url.partition("?")
    if ";" in start:
        site, path = split(start)
        path, removed = _PATH_SESSION.subn("", path)
        if removed:
            start = can_ada.parse(site + path).href  # `/..;jsessionid=1` leaves a dot segment
    if _NOISE.search(query):
        query = "&".join(pair for pair in query.split("&") if not _NOISE.match(pair))
        mark = "?" if query else ""
    return start + mark + query
