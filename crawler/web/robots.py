"""robots.txt by RFC 9309.

Protego matches the paths. The groups are chosen here, because Protego takes `User-agent: op` to name
`opic`, and because it builds every agent's rules, which costs agents x rules on a hostile file.
"""

import math
import re
import weakref
from dataclasses import dataclass, field
from itertools import compress
from urllib.parse import unquote, urlsplit

from protego import Protego

from crawler.web.decoding import charset, decode

MAX_ROBOTS_BYTES = 500 * 1024
_FEW_RULES = 200

# It stops before `index`, since allowing /index.html allows / too.
_LITERAL_START = re.compile(r"\w+: (/(?!/)(?>(?!index)[A-Za-z0-9/_-])*+)")
_LINE = re.compile(
    rb"\s*+(?:(?P<agent>user[-_ ]?agent)|(?P<allow>allow)|(?P<disallow>diss?all?ow|diasllow|disallaw)"
    rb"|(?P<delay>crawl[-_ ]?delay)|(?P<pace>request[-_ ]?rate|visit[-_ ]?time)"
    rb"|(?P<sitemap>site-?maps?))(?:\s*+:|\s)",
    re.IGNORECASE,
)
_BOM = re.compile(rb"\A\xef(?:\xbb\xbf?)?")
_HIGH_BYTE = re.compile(rb"[^ -~]")
_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_COMPATIBLE = re.compile(r"compatible;\s*(?!MSIE)([A-Za-z][\w-]*)", re.IGNORECASE | re.ASCII)
_ROBOT_NAME = re.compile(r"(?<![\w./@-])([\w-]*(?:bot|crawler|spider)[\w-]*)/", re.IGNORECASE | re.ASCII)


@dataclass(slots=True)
class _Group:
    rules: dict[str, None] = field(default_factory=dict)
    delays: list[float] = field(default_factory=list)


class _Matcher:
    def __init__(self, rules: list[str]) -> None:
        self.rules = rules
        self.protego = Protego.parse("\n".join(["user-agent: *", *rules]))
        # Protego and its rules refer to each other, so only a rare full collection would free them.
        weakref.finalize(self, vars(self.protego).clear)


class RobotsRules:
    """What one robots.txt asks of the crawler whose product token is `agent`."""

    def __init__(self, body: bytes, agent: str) -> None:
        self.body, self.agent = body, agent
        self.sitemaps: list[str] = []
        group = self._read(_lines(body), agent.lower())
        self.crawl_delay: float | None = max(group.delays, default=None)
        restricts = any(rule.startswith("disallow") for rule in group.rules)
        self._rules = list(group.rules) if restricts else []
        # A matcher takes many times the memory of its rules, so a long file gets one for few at a time.
        is_long = len(self._rules) > _FEW_RULES
        self._starts = [_literal_start(rule) for rule in self._rules] if is_long else None
        self._matcher: _Matcher | None = None

    def allows(self, url: str) -> bool:
        if not (rules := self._rules):
            return True
        url = url.partition("#")[0]
        try:
            if self._starts and not (path := unquote(urlsplit(url).path) or "/").startswith("//"):
                rules = list(compress(rules, map(path.startswith, self._starts)))
            if self._matcher is None or self._matcher.rules != rules:
                self._matcher = _Matcher(rules)
            return self._matcher.protego.can_fetch(url, "*")
        except ValueError:
            return False

    def _read(self, lines: list[bytes], agent: str) -> _Group:
        """Note the sitemaps, and merge the groups that name the agent, or else those for `*`."""
        groups: dict[str, _Group] = {}
        current: dict[str, _Group] = {}
        in_rules = False
        for line in lines:
            key = _LINE.match(line)
            if key is None:
                continue
            kind, value = key.lastgroup, line[key.end() :].partition(b"#")[0].strip()
            if kind == "agent":
                if in_rules:
                    current, in_rules = {}, False
                name = _agent_name(value.decode("latin-1"))
                if name in (agent, "*"):
                    current[name] = groups.setdefault(name, _Group())
            elif kind == "sitemap":
                if value:
                    self.sitemaps.append(value.decode("utf-8", "replace"))
            elif kind == "pace":  # not obeyed, but like any rule it ends the list of agents
                in_rules = True
            elif kind == "delay":
                in_rules = True
                for group in current.values():
                    group.delays.extend(_seconds(value))
            else:
                in_rules = True
                if value and current:
                    pattern = _HIGH_BYTE.sub(lambda byte: b"%%%02X" % byte[0][0], value).decode()
                    for group in current.values():
                        group.rules[f"{kind}: {pattern}"] = None
        return groups.get(agent) or groups.get("*") or _Group()


def product_token(user_agent: str) -> str:
    """The name by which robots.txt addresses the crawler that sends this User-Agent."""
    if user_agent.lstrip().lower().startswith("mozilla/") and (
        named := _COMPATIBLE.search(user_agent) or _ROBOT_NAME.search(user_agent)
    ):
        return named[1]
    token = _TOKEN.search(user_agent)
    return token[0] if token else "*"


def _lines(body: bytes) -> list[bytes]:
    cut = len(body) > MAX_ROBOTS_BYTES and body[MAX_ROBOTS_BYTES] not in b"\r\n"
    body = body[:MAX_ROBOTS_BYTES]
    # RFC 9309 says UTF-8 and compares paths as bytes, so only a UTF-16 BOM calls for decoding.
    if charset(body, "text/plain; charset=utf-8") != "utf-8":
        body = decode(body).encode()
    lines = _BOM.sub(b"", body).splitlines()
    # A truncated rule would match other paths than the whole one.
    return lines[:-1] if cut and not body.endswith((b"\r", b"\n")) else lines


def _literal_start(rule: str) -> str:
    """What every path that the rule matches begins with, once it is unquoted."""
    start = _LITERAL_START.match(rule)
    return start[1] if start else ""


def _agent_name(value: str) -> str | None:
    if value.split()[:1] == ["*"]:
        return "*"
    token = _TOKEN.match(value.lstrip("*"))
    return token[0].lower() if token else None


def _seconds(value: bytes) -> list[float]:
    try:
        seconds = float(value.replace(b",", b".").rstrip(b"s"))
    except ValueError:
        return []
    return [seconds] if math.isfinite(seconds) and seconds >= 0 else []
