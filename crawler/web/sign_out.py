"""Recognising a link that signs out, by its URL or by its label."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import unquote_plus

from crawler.web.urls import split

# These are matched in lower case and without accents, with spaces between words.
_WORDS = (
    r"(?:log|sign) ?(?:me )?(?:out|off)|(?:end|close|destroy|kill) ?session|sessions? (?:end|destroy|delete)"
    r"|abmelden|abmeldung|ausloggen|(?:se |me )?deconne(?:xion|cter|ction)|fermer la session"
    r"|cerrar (?:la )?sesion|desconectar(?:se)?|(?:terminar|encerrar) sessao|tanca(?:r)? (?:la )?sessio"
    r"|disconnetti(?:ti)?|disconnessione|uitloggen|afmelden|logga ut|logg ut|log ud|logg? af|kirjaudu ulos"
    r"|wyloguj(?: sie)?|wylogowanie|odhlasit(?: se| sa)?|odhlaseni|kijelentkezes|deconectare|odjava"
    r"|c[iı]k[iı]s yap|oturumu kapat|[dđ]ang xuat|выйти|вийти|излез|изход|αποσυνδεση"
    r"|退出登[录陆錄]|登出|注销|註銷|ログアウト|サインアウト|로그아웃|تسجيل (?:ال)?خروج"
    r"|התנתק(?:ות)?|ออกจากระบบ"
)
# Also ordinary words, so they count only as a whole label.
_LONE_WORDS = r"exit|quit|disconnect|salir|sair|esci|quitter|c[iı]k[iı]s|keluar|выход|вихід|退出|خروج|יציאה"
_OWNERS = r"user|account|member|customer|admin|auth|sso|cas|saml|wp|do|force|global|benutzer"


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _plain(text: str) -> str:
    """The words of the text, in lower case and without accents."""
    return " ".join(re.findall(r"[^\W_]+", _without_accents(text).lower()))


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(_without_accents(source))


_IN_URL = _pattern(
    rf"(?:(?:{_OWNERS}) ?|\w+ |j \w+ \w+ )?(?:{_WORDS})(?: ?(?:user|all|now|action|page|confirm))?"
)
_LABEL = _pattern(
    rf"(?:(?:{_OWNERS}|secure) )?(?:{_WORDS})(?: (?:now|here|(?:of|from|as|von|de) .*))?|{_LONE_WORDS}"
)
_WHOLE_WORD = _pattern(rf"(?<!\w)(?:{_WORDS})(?!\w)")
_SESSION_PATH = re.compile(r"/sessions?/(?:end|destroy|delete)(?:[/?.]|$)", re.IGNORECASE)
_ASIDE = re.compile(r"[(\[（].*?[)\]）]|[,:].*|\S+@\S+")  # such as the user's name
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LONGEST_LABEL = 100


def is_sign_out_url(url: str) -> bool:
    """Whether a whole part of the path or query names signing out, unlike `/how-to-log-out-safely`."""
    path = split(url)[1]
    parts = re.split(r"[/?&=;:.,!]", unquote_plus(path))
    words = (_plain(_CAMEL.sub(" ", part)) for part in parts if 1 < len(part) < 40)
    return any(map(_IN_URL.fullmatch, words)) or _SESSION_PATH.search(path) is not None


def is_sign_out_label(label: str, attributes: Mapping[str, str | None]) -> bool:
    for text in (label.strip(), *map(attributes.get, ("title", "aria-label", "alt"))):
        if text and len(text) < _LONGEST_LABEL:
            words = _ASIDE.sub(" ", text)
            if _LABEL.fullmatch(_plain(words)) or _LABEL.fullmatch(_plain(text)):
                return True
    # An icon may have no label.
    names = f"{attributes.get('id') or ''} {attributes.get('class') or ''}"[:_LONGEST_LABEL]
    return _WHOLE_WORD.search(_plain(names)) is not None
