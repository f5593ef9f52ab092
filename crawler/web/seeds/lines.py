"""The seeds in a word or a line of text, and what to say of one that holds none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crawler.web.routes import page_url
from crawler.web.seeds.json_entries import is_json
from crawler.web.urls import MAX_URL_LENGTH, credentials, redact, split

BLANK = " \t\r\n\x00\x0c\x1a\xa0\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"
_QUOTES = {'"': '"', "'": "'", "`": "`", "<": ">", "“": "”", "‘": "’", "„": "“", "«": "»"}

_EXPLICIT = re.compile(r"https?://", re.IGNORECASE)
_SECOND_SCHEME = re.compile(r"https?://+(?:https?:?/|[^/?#]*(?:https?:/|://))", re.IGNORECASE)
# A host, and a comma or semicolon where a dot may have been meant.
_SPLIT_HOST = re.compile(
    r"\s*(?i:https?://)?(?P<host>[\w.-]++)(?P<mark>[,;])"
    r"(?P<rest>[a-z][a-z0-9.-]*+|(?<=\d[,;])[\d.]++)(?:(?P<path>(?::\d+)?/|:\d+\s*$)|\s*$|[,;])"
)
_SPLIT_PORT = re.compile(r"\s*(?i:https?://)?(?:localhost|[\w-]++\.[\w.-]++)[,;]\d{2,5}/(?!\d)")
# A URL that ends in half a host, before a space and a word without a scheme.
_HALF_HOST = re.compile(r"(?i)https?://(?!localhost$)(?:www\.)?[\w-]*+\.?")
_COMMON_ENDINGS = ("com", "org", "net", "edu", "gov")
_SITE = re.compile(r"https?://(?:(?>[\w-]++\.?)++|\[[0-9a-f:]+\])(?::\d+)?")
_BARE = re.compile(
    r"(?://)?(?:[^\s/:@]++:[^\s/@]*+@)?"
    r"(?P<host>\[[0-9a-f:.]++\]|\d{1,3}(?:\.\d{1,3}){3}|(?:[\w-]++\.)+[^\W\d_][\w-]++\.?|localhost"
    r"|[^\W\d][\w-]*+(?=:\d))(?P<port>:\d{1,5})?(?:[/?#].*)?",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(
    r".*\.(?:txt|text|[ct]sv|tab|gz|bz2|xz|zst|zip|lst|list|dat|log|urls?|seeds?|jsonl?|ya?ml|xml|html?|php"
    r"|xlsx?|ods|docx?|pdf|png|jpe?g|cfg|conf|ini|bak|tmp)|(?:seeds?|urls)\.(?:md|in)",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"(?:(?:seed|start|page|site|web|full)[ _-]?)?(?:ur[li]|seed|link|(?:web ?)?site|home ?page|address"
    r"|domain|host(?:name)?|href|loc|网址|链接)(?:e?s)?:?",
    re.IGNORECASE,
)
_NEXT_URL = re.compile(r"[,;](?=[\"']?https?://)", re.IGNORECASE)
_PATH = re.compile(r"[^/:][/?#]")
_COMMENT = re.compile(r"\s#.*")
_BARE_USERINFO = re.compile(r"(?<![^\s,;\"'])[^\s/:@,;]*+:(?!//)\S*@")


class Seed(NamedTuple):
    url: str
    fallback: str | None  # the http:// URL to try when no scheme was given and https:// fails
    credentials: tuple[str, str] | None

    @property
    def urls(self) -> list[str]:
        return [self.url, self.fallback] if self.fallback else [self.url]


def has_urls(spec: str) -> bool:
    """Whether the text holds a seed, unlike the name of a file."""
    return any(map(read_seed, split_words(spec)))


def unquote(text: str) -> str:
    text = text.strip(BLANK)
    if text.startswith('="'):  # how a spreadsheet is told to keep a cell as text
        text = text[1:]
    for _ in range(3):
        if text[:1] not in _QUOTES:
            break
        text = text[1:].removesuffix(_QUOTES[text[0]]).strip(BLANK)
    return text.rstrip('"”')


def read_seed(text: str) -> Seed | None:
    text = unquote(text)
    if "\ufffd" in text or "\0" in text or len(text) > 4 * MAX_URL_LENGTH or _SECOND_SCHEME.match(text):
        return None
    fallback = None
    if not _EXPLICIT.match(text):
        bare = _BARE.fullmatch(text)
        if bare is None or (not bare["port"] and _FILE_NAME.fullmatch(bare["host"])):
            return None
        text = text.removeprefix("//")
        fallback, text = page_url(f"http://{text}"), f"https://{text}"
    url = page_url(text)
    # The URL standard lets a host have commas and quotes, but in a seed they are a typo.
    if url is None or len(url) > MAX_URL_LENGTH or not _SITE.fullmatch(split(url)[0]):
        return None
    return Seed(url, fallback, credentials(text))


def split_words(text: str) -> Iterator[str]:
    """Split at spaces, and at the commas and semicolons that are not part of a URL."""
    for word in _spaced_words(text):
        word = word.strip(",;")
        if "," not in word and ";" not in word:
            yield from [word] if word else []
            continue
        for part in _NEXT_URL.split(word):
            start = 0
            for comma in re.finditer("[,;]", part):
                piece = part[start : comma.start()]
                ends = _ends_url if _PATH.search(piece) else _ends_host
                if not ends(piece, part[comma.end() : comma.end() + 300]):
                    break
                yield from [piece] if piece else []
                start = comma.end()
            yield part[start:]


def _spaced_words(text: str) -> list[str]:
    """A space inside a host does not split, or its halves would be two other hosts."""
    words: list[str] = []
    for word in text.split():
        if words and _HALF_HOST.fullmatch(words[-1]) and _BARE.fullmatch(word):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def _ends_url(url: str, after: str) -> bool:
    """Whether a comma that follows a path ends the URL: only when a host name plainly comes next."""
    following = re.split("[,;]", after)[0]
    plainly = url.endswith(("/", '"', "'")) or following.startswith("www.") or re.search(r":\d", following)
    return bool(plainly) and "?" not in url and read_seed(following) is not None


def _ends_host(host: str, after: str) -> bool:
    """Whether a comma that follows a host ends the URL, and cannot be a mistyped dot."""
    following = re.split("[,;]", after)[0]
    if not host or not following or re.search(r"(?::\d+|[\"'])$", host):
        return True
    if not (read_seed(host) and read_seed(following)):
        return False
    # `https://www,example.com` would be two seeds.
    is_whole = not _EXPLICIT.match(host) or (
        "." in host and host.rpartition(".")[2].lower() in _COMMON_ENDINGS
    )
    return is_whole or re.match(r"www\.|\d+\.\d+\.\d+\.\d", following) is not None


def splits_host(line: str, alone: bool) -> bool:
    """Whether a row's first delimiter may be a mistyped dot or colon. A row `alone` shows no table."""
    if _SPLIT_PORT.match(line):
        return True
    found = _SPLIT_HOST.match(line)
    if not found or line_seeds(line):
        return False
    host, rest = found["host"], found["rest"]
    if rest[0].isdigit():
        return re.fullmatch(r"\d+(?:\.\d+){3}", f"{host}.{rest}") is not None
    if "." not in host and host != "www" and not _EXPLICIT.match(line.lstrip()):
        return False  # a name or a number in the first column
    unfinished = rest in _COMMON_ENDINGS and not host.endswith(_COMMON_ENDINGS)
    return alone or unfinished or bool(found["path"]) or "." not in host


def line_seeds(line: str) -> list[Seed]:
    """The seeds on a line of a list; none if anything else is there, since `/my page` could be one URL."""
    line = _COMMENT.sub("", line).strip(BLANK).removeprefix("- ").removeprefix("* ")
    for text in (line, unquote(line)):
        seeds = [read_seed(word) for word in split_words(text)]
        if all(seeds):
            return [seed for seed in seeds if seed]
    return []


def is_heading(cell: str) -> bool:
    return _HEADING.fullmatch(unquote(cell)) is not None


def complaint(text: str) -> str:
    text = text.strip(BLANK)
    if "\ufffd" in text or "\0" in text:
        why = "not valid text; save the file as UTF-8"
    elif is_json(text):
        why = "JSON is read only when the whole file is JSON, and its entries are URLs"
    elif typo := typo_in(text):
        why = typo
    elif not _EXPLICIT.match(text):
        why = "not an http(s) URL or a host name"
    elif len(text) > MAX_URL_LENGTH:
        why = f"longer than {MAX_URL_LENGTH} characters"
    elif " " in text:
        why = "a URL cannot have spaces; write %20, or put # before a remark"
    else:
        why = "not a valid URL"
    return f"skipped '{shown(text)}': {why}"


def typo_in(text: str) -> str:
    if _SECOND_SCHEME.match(text):
        return "it has a second scheme where its host should be"
    if _SPLIT_PORT.match(text):
        return "a port follows a colon, not a comma or a semicolon"
    if re.match(r"(?i)https?://[^\s/?#]* \S", text) and not _EXPLICIT.search(text, 1):
        return "a host has no space; give each URL its own scheme"
    if _SPLIT_HOST.match(text):
        return "a host has no comma or semicolon; write a dot, or put a space between two seeds"
    return ""


def shown(text: str, limit: int = 100) -> str:
    """The text made safe for a terminal and a log."""
    text = _BARE_USERINFO.sub("", redact(text[:10_000]))
    safe = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text[:limit])
    return safe + "..." if len(text) > limit else safe
