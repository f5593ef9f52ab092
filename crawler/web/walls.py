"""Signs that a reply is a wall, not the page: a form, a bot challenge or a maintenance notice.

A sign names a wall, and breaks the tie when one page alone has lost its content.
"""

import re
from html import unescape
from itertools import islice
from urllib.parse import unquote

from crawler.web.content import read_content
from crawler.web.decoding import decode
from crawler.web.headers import header_value
from crawler.web.outcome import WALL_CHALLENGE, WALL_CONSENT, WALL_MAINTENANCE, WALL_SIGN_IN, Outcome, Result
from crawler.web.prose import Prose, is_markup, read_prose
from crawler.web.urls import split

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
_LONGEST_CONSENT = 4000
_LARGEST_WALL = 300_000
_LARGEST_NEW_WALL = 60_000  # where no copy is at stake, larger pages are spared the search
_POSTED_FORM = re.compile(rb"""<form\s[^<>]{0,500}?\bmethod=["']?post""", re.IGNORECASE)
_TYPED_FIELD = re.compile(
    rb"""<(?:textarea|input(?![^<>]{0,500}?\btype=["']?(?:hidden|submit|button|checkbox|radio)))""",
    re.IGNORECASE,
)


def sign_of(url: str, outcome: Outcome, has_copy: bool) -> str:
    """The reason of the wall that the reply looks like, or ""."""
    result, body = outcome.result, outcome.body
    if result in (Result.FETCHED, Result.FAILED) and has_challenge_header(outcome.head):
        return WALL_CHALLENGE
    if result is Result.REDIRECTED:
        return (
            WALL_SIGN_IN if has_copy and is_sign_in_url(outcome.location) and not is_sign_in_url(url) else ""
        )
    if result is Result.FETCHED and outcome.status == 202 and not body.strip():
        return WALL_CHALLENGE
    if not is_markup(outcome.media_type) or (not has_copy and len(body) > _LARGEST_NEW_WALL):
        return ""
    content_type = header_value(outcome.head, "content-type")
    if reason := notice_in(body, content_type, has_copy):
        return reason
    if is_sign_in_page(body, content_type):
        return "" if is_sign_in_url(url) else WALL_SIGN_IN
    return WALL_CONSENT if _is_consent_form(body, content_type, has_copy) else ""


def form_signature(url: str, body: bytes) -> int:
    """Equal for pages that differ only in what echoes their URLs."""
    content = read_content(url, split(url)[1], body, True, ())
    words = [own for _, own, size in (*content.segments, *content.quoted) if size]
    return hash((*words, *content.pictures, *(own for _, _, own in content.figures)))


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
                return None if not short else WALL_MAINTENANCE if closed else WALL_CHALLENGE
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


def _is_consent_form(body: bytes, content_type: str, replaces_copy: bool) -> bool:
    """Whether the page posts a form that has only buttons and boxes to tick.

    In place of a copy the sign counts by itself, so the page must have little else.
    """
    if not _POSTED_FORM.search(body) or _TYPED_FIELD.search(body):
        return False
    return _prose_bytes(read_prose(body, content_type)) < (
        _LONGEST_NOTICE if replaces_copy else _LONGEST_CONSENT
    )


def _labels(body: bytes, content_type: str, count: int) -> list[str]:
    """The title, and then the first heading."""
    found = (label[1] for label in islice(_LABEL.finditer(body), count))
    texts = (text.decode() if text.isascii() else decode(text, content_type) for text in found)
    return [" ".join(unescape(text).lower().replace("’", "'").split()) for text in texts]


def _prose_bytes(prose: Prose) -> int:
    return sum(block.size for block in prose.blocks if block.size > 50 and 2 * block.linked < block.size)
