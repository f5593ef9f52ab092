"""Features of a page's scripts, read from the source without running them."""

import re
from dataclasses import dataclass
from html import unescape

import mmh3

from crawler.web.links import ParsedPage
from crawler.web.markup import CODE_TYPE
from crawler.web.traps import shape
from crawler.web.urls import canonical, split

# Every repetition is bounded or stops at the next `<`, so that no page makes a search quadratic.
_SCRIPT = re.compile(r"<script\b([^<>]*+)>((?>[^<]++|<(?!/script))*+)", re.I)
_HANDLER = re.compile(r"""\son(?:load|error|pageshow)\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]++)""", re.I)
_BASE = re.compile(r"<base\b([^<>]*+)>", re.I)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_SLOT = re.compile(
    r"<(div|main|section|article|aside|nav|ul|ol|tbody|table|span|p|[a-z]++-[a-z-]++)(\s[^<>]*+)?>"
    r"\s*+(?:(?:loading|please wait)[^<]{0,30}+)?</\1>",
    re.I,
)
_LITERAL = re.compile(r""""[^"\n]{0,5000}+"|'[^'\n]{0,5000}+'|\d++|\s++""")
_DIGITS = re.compile(r"\d+")
_WRITES = re.compile(
    r"(?:inner|outer|set)HTML|innerText|textContent|nodeValue|insertAdjacent|insertBefore|append|prepend"
    r"|create(?:Element|TextNode|ContextualFragment)|replace(?:Child|With)|attachShadow|\.write|\.after\b"
    r"|\.before\b|\.(?:href|src|title|text|data)\s*+\+?=(?!=)|setAttribute|\.(?:html|text|load)\(|import"
    r"|eval|Function\(|(?:push|replace)State|location\s*+=(?!=)|location\.(?:assign|replace)|\.(?:click|submit)\("
    r"|(?:document|window|this)\[|\\x[0-9a-f]{2}|atob\("
)
_VARIES = re.compile(r"fetch|XMLHttpRequest|import|location|document\.URL|ajax|getJSON|axios|\.load\(")
_NAME = re.compile(r"""[/"'`]([A-Za-z]{1,30}+)""")

_NAME_BITS = 1 << 15
_LITTLE_TEXT = 200
_NO_TEXT = 30
_MOST_PARTS = 200


@dataclass(slots=True)
class ScriptFeatures:
    code: str  # all inline code
    sources: list[str]  # the URLs of the other scripts
    template: int  # equal for pages with the same scripts and the same empty elements for them to fill
    has_slots: bool


def read_features(html: str, url: str) -> ScriptFeatures | None:
    """The page's script features, or None if it has no scripts."""
    code = [unescape(found[1]) for found in _HANDLER.finditer(html)]
    parts = {_without_literals(text) for text in code}
    sources: dict[str, None] = {}
    base = _BASE.search(html)
    base_url = (base and canonical(_attributes(base[1]).get("href", ""), url)) or url
    for found in _SCRIPT.finditer(html):
        attributes = _attributes(found[1])
        script_type = attributes.get("type", "").strip().lower()[:50]
        if not CODE_TYPE.fullmatch(script_type):
            if script_type != "application/ld+json":
                parts.add(script_type)
        elif "src" not in attributes:
            code.append(found[2])
            parts.add(_without_literals(found[2]))
        elif attributes["src"].startswith("data:"):
            code.append("import")  # it could be anything
        elif source := canonical(attributes["src"], base_url):
            sources[source] = None
            parts.add(source.partition("?")[0])
    if not code and not sources:
        return None
    slots = {_slot_name(found[1], found[2] or "") for found in _SLOT.finditer(html)} - {""}
    template = mmh3.hash(
        "\n".join(sorted(parts | slots)[:_MOST_PARTS]).encode(errors="replace"), signed=False
    )
    return ScriptFeatures("\n".join(code), list(sources), template, bool(slots))


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a script appears able to do, judged by the calls in its source."""

    writes: bool = False  # to a page
    varies: bool = False  # with the URL, or with data that it fetches
    names: int = 0  # a one-hash Bloom filter of the words in it that could be part of a path

    def __or__(self, other: "Capabilities") -> "Capabilities":
        return Capabilities(
            self.writes or other.writes, self.varies or other.varies, self.names | other.names
        )

    def mentioned_name(self, url: str) -> str:
        """The first name in the URL's path, if the code mentions it."""
        found = _NAME.match(split(url)[1])
        return found[1] if found and self.varies and self.names >> _bit(found[1]) & 1 else ""


UNKNOWN = Capabilities(True, True)


def capabilities_of(code: str) -> Capabilities:
    names = sum(1 << bit for bit in set(map(_bit, set(_NAME.findall(code)))))
    return Capabilities(_WRITES.search(code) is not None, _VARIES.search(code) is not None, names)


def _bit(name: str) -> int:
    return mmh3.hash(name) % _NAME_BITS


def looks_empty(page: ParsedPage, has_slots: bool) -> bool:
    length = len(" ".join(page.text.split())) - len(page.title)
    return length < _LITTLE_TEXT if has_slots else length < _NO_TEXT and not page.links


def pattern_of(url: str) -> str:
    """The first directory and the depth: `/blog/2024/hello` gives `/blog/` and 3."""
    path = split(url)[1].partition("?")[0]
    return f"{shape(path[: path.find('/', 1) + 1])[:60]}{path.count('/')}"


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): unescape("".join(value)) for name, *value in _ATTRIBUTE.findall(text[:4000])[::-1]}


def _without_literals(code: str) -> str:
    """Code without its literals. Code that only sets variables is known by its start."""
    return _LITERAL.sub("", code[:20_000])[: 2000 if _WRITES.search(code) else 16]


def _slot_name(tag: str, text: str) -> str:
    attributes = _attributes(text)
    if tag.lower() == "span" and "id" not in attributes and not text.count("data-"):
        return ""  # an icon
    names = [attributes.get("id") or attributes.get("class", ""), *(n for n in attributes if "-" in n)]
    # Documentation marks link targets with empty spans, each under a name of its own.
    return "span" if tag.lower() == "span" and len(names) == 1 else _DIGITS.sub("", " ".join([tag, *names]))
