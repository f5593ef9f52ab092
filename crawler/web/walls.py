"""Signs that a reply is a wall, not the page: a sign-in form, a bot challenge or a maintenance notice."""

import re
from html import unescape
from itertools import islice
from urllib.parse import unquote

from crawler.web.decoding import decode
from crawler.web.prose import Prose, read_prose

_CHALLENGE_HEADER = re.compile(
    rb"\n(?:[\w-]+-mitigated|[\w-]+-waf-action): *(?:challenge|captcha)", re.IGNORECASE
)
_LABEL = re.compile(
    rb"<(?:title|h1)(?:\s[^<>]{0,300})?>(?:\s*<[a-z][^<>]{0,300}>)*([^<]{1,300})", re.IGNORECASE
)
_PASSWORD_FIELD = re.compile(rb"""=["']?(?:[pP]assword|PASSWORD)""")
_CLAUSES = re.compile(r"\s+[-–—·•]+\s+|\s*[|:!?.…,，。]+\s*")
# Each must match a whole clause of the title or the first heading, so an article about them does not.
_CHALLENGE = re.compile(
    r"just a moment|one moment|attention required|checking (?:your browser|if the site connection).*"
    r"|ddos.guard"
    r"|(?:please )?(?:verify(?:ing)?|confirm|prove) (?:that )?you(?: are|'re) (?:a )?"
    r"(?:human|not a (?:ro)?bot)"
    r"|making sure you(?: are|'re) not a bot|are you (?:a )?(?:human|(?:ro)?bot)|pardon our interruption"
    r"|(?:human|bot|browser) (?:verification|check)"
    r"|security (?:check(?:point)?|verification)|人机验证|安全验证"
)
_MAINTENANCE = re.compile(
    r"(?:(?:the |this |our )?(?:web ?)?site |service |we(?: are|'re) )?(?:is )?(?:currently |temporarily )?"
    r"(?:(?:down|closed|offline|unavailable) for|under(?:going)?|in) "
    r"(?:scheduled |routine )?maintenance(?: mode)?"
    r"|(?:(?:web ?)?site |service )?temporarily (?:unavailable|offline)|maintenance in progress"
    r"|briefly unavailable for scheduled maintenance|we(?: will|'ll) be (?:right back|back (?:soon|shortly))"
    r"|wartungs(?:arbeiten|modus)|(?:site )?en maintenance|(?:sitio )?en mantenimiento"
    r"|.{0,4}维护中|メンテナンス中"
)
# These are also the titles of real pages, so they count only in place of a stored copy.
_BARE_MAINTENANCE = re.compile(r"(?:site |scheduled )?maintenance(?: mode)?|(?:503 )?service unavailable")
_SIGN_IN_WORDS = (
    r"(?:user|wp-)?(?:log|sign)[ _-]?[io]n|sso|oauth2?|saml2?|auth(?:enticate|orize)?|anmelden|connexion|登录"
)
_SIGN_IN_LABEL = re.compile(rf"\b(?:{_SIGN_IN_WORDS}|denied|unauthori[sz]ed)\b")
_SIGN_IN_URL = re.compile(
    rf"[/=:](?:{_SIGN_IN_WORDS}|sessions?/new)(?:[/?&#.]|$)"
    r"|[?&](?:next|return\w*|redirect\w*|continue|came_from|destination|back_?url)=(?:/|https?:)"
)
_LONGEST_NOTICE = 600  # bytes of prose
_LONGEST_NAMED_FORM = 2500
_LARGEST_WALL = 300_000


def has_challenge_header(head: bytes) -> bool:
    return _CHALLENGE_HEADER.search(head) is not None


def notice_in(body: bytes, content_type: str, replaces_copy: bool) -> str | None:
    """The wall's reason, if the page is a challenge or a maintenance notice with little else on it."""
    if len(body) > _LARGEST_WALL:
        return None
    for label in _labels(body, content_type, 2 if replaces_copy or len(body) < 4000 else 1):
        for clause in _CLAUSES.split(label):
            closed = _MAINTENANCE.fullmatch(clause) or (replaces_copy and _BARE_MAINTENANCE.fullmatch(clause))
            if closed or _CHALLENGE.fullmatch(clause):
                short = _prose_bytes(read_prose(body, content_type)) < _LONGEST_NOTICE
                return None if not short else "wall_maintenance" if closed else "wall_challenge"
    return None


def is_sign_in_page(body: bytes, content_type: str) -> bool:
    """Whether the page's purpose is its password form, unlike a page with a sign-in box beside its text."""
    if len(body) > _LARGEST_WALL or (b"assword" not in body and b"PASSWORD" not in body):
        return False
    if not _PASSWORD_FIELD.search(body) or not (prose := read_prose(body, content_type)).asks_password:
        return False
    named = any(map(_SIGN_IN_LABEL.search, _labels(body, content_type, 2)))
    return _prose_bytes(prose) < (_LONGEST_NAMED_FORM if named else _LONGEST_NOTICE // 2)


def is_sign_in_url(url: str) -> bool:
    return _SIGN_IN_URL.search(unquote(url).lower()) is not None


def _labels(body: bytes, content_type: str, count: int) -> list[str]:
    """The title, and then the first heading."""
    found = (label[1] for label in islice(_LABEL.finditer(body), count))
    texts = (text.decode() if text.isascii() else decode(text, content_type) for text in found)
    return [" ".join(unescape(text).lower().replace("’", "'").split()) for text in texts]


def _prose_bytes(prose: Prose) -> int:
    return sum(block.size for block in prose.blocks if block.size > 50 and 2 * block.linked < block.size)
