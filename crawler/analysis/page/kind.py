"""Rules that tell login pages and error pages from pages that merely mention them."""

import re
from collections.abc import Sequence

from crawler.analysis.page.blocks import Block
from crawler.analysis.page.tree import Element
from crawler.analysis.page.zones import FORM, OUTSIDE

_PARTS = re.compile(r"\s+[-–—·•/]+\s+|\s*(?:[|｜»_]|::)\s*|[:：!！,，.。]\s*|(?<=[\u3400-\u9fff])-")
_SIGN_IN = re.compile(
    r"\b(?:log[ -]?[io]n|sign[ -]?[io]n|authenticat\w+|anmeld\w+|einloggen|connexion|se connecter|identifi\w+"
    r"|iniciar sesi[oó]n|inicio de sesi[oó]n|acceso|entrar|accedi|inloggen|logowanie|zaloguj|вход|войти"
    r"|авторизация)\b|登录|登陆|登入|登錄|ログイン|로그인",
    re.IGNORECASE,
)
_SIGN_UP = re.compile(
    r"regist|sign[ -]?up|\bjoin\b|create .{0,20}account|inscri|регистрац|注册|註冊|forgot|reset|recover",
    re.IGNORECASE,
)
_BOX = re.compile(r"head|nav|menu|side|top-?bar|foot|modal|popup|dropdown|widget", re.IGNORECASE)
_THING = r"(?:web ?)?(?:page|file|article|post|product|item|content|resource|document|url|object|topic|video)"
_STATUS = (
    r"not found|forbidden|unauthori[sz]ed|access denied|bad request|bad gateway|gateway time-?out|gone"
    r"|(?:internal )?server error|service (?:temporarily )?unavailable|too many requests"
)
# A whole title, heading or clause of one: "Fixing 404 errors" and "Errors and exceptions" do not match.
_ERROR_LABEL = re.compile(
    rf"(?:http )?(?:(?:error|status|错误|錯誤) ?)?[45][0-2]\d ?(?:error|错误|錯誤)?"
    rf"(?: ?(?:{_THING} )?(?:{_STATUS}))?"
    rf"|(?:(?:error |404 )?{_THING} )?(?:{_STATUS})(?: \(?[45]\d\d\)?)?"
    r"|nothing (?:was )?found|error(?: page| response)?"
    r"|(?:404 ?)?(?:页面|网页|頁面|網頁|文件|文章|内容)"
    r"(?:不存在|未找到|找不到|没有?找到|已删除|丢失|走丢|不见)了?"
    r"|(?:404 ?)?(?:找不到|未找到|无法找到)该?(?:页面|网页|頁面|網頁)"
    r"|出错[了啦]|(?:系统|服务器|服务器内部)?错误|访问被拒绝"
    r"|seite nicht gefunden|page (?:introuvable|non trouvée)|p[aá]gina (?:no|não|non) (?:encontrada|trovata)"
    r"|страница не найдена|ページが見つかりません",
    re.IGNORECASE,
)
_APOLOGY = re.compile(
    rf"\b(?:the|this|that|requested) {_THING}\b(?: you[^.]{{0,40}}?| /\S*| that you[^.]{{0,40}}?)? "
    r"(?:(?:was|is|could|can|does|did) ?(?:no|n')t (?:be )?(?:found|exist|available|here)|can't be found"
    r"|(?:is )?no longer (?:exists|available)|(?:has|may have|might have) been (?:removed|deleted))"
    r"|\b(?:we )?(?:could|can|did)(?: ?not|n't|'t) (?:seem to )?(?:find|locate) "
    rf"(?:(?:the|that|this) {_THING}|what you)"
    r"|^(?:\w+[,!.] )?(?:something went wrong|an? (?:\w+ )?error (?:has )?occurred)"
    r"|(?:[您你][^。，]{0,8}的|该|此|抱歉.|对不起.)(?:页面|网页|頁面|網頁|文章|内容|商品|资源)[^。]{0,8}"
    r"(?:不存在|未找到|找不到|无法找到|删除|刪除|走丢|不见了|已下架)|(?:找不到|没有找到)[您你][^。，]{0,8}的(?:页面|网页|内容)",
    re.IGNORECASE,
)


def is_error(title: str, blocks: Sequence[Block]) -> bool:
    """A page that announces a failure and has little else to say."""
    own = _own(blocks)
    prose = _prose(own)
    if prose > 700:
        return False
    headings = [block.text for block in own if block.tag in ("h1", "h2", "h3")][:2]
    opening = [block.text[:400].replace("’", "'") for block in own if block.tag != "pre"][:6]
    labels = [title, *headings, *(text for text in opening[:1] if len(own) <= 3)]
    named = [text for text in labels if _names_error(text)]
    sorry = any(_APOLOGY.search(text) for text in (title.replace("’", "'"), *opening))
    if named and sorry:
        return True
    if any(block.tag in ("pre", "table") for block in own) and sum(len(b.text) for b in own) > 200:
        return False
    if named:
        return prose < 300
    # Under a heading of its own, the same sentence is a quotation or a failed widget.
    first = [title.replace("’", "'"), *opening[:2]] if headings else opening
    return prose < 300 and any(_APOLOGY.search(text) for text in first)


def _names_error(label: str) -> bool:
    parts = [part.strip() for part in _PARTS.split(label[:300]) if part.strip()]
    # A bare number among other words is a section or an address.
    return any(_ERROR_LABEL.fullmatch(part) and (not part.isdigit() or part == "404") for part in parts)


def is_login(root: Element, title: str, blocks: Sequence[Block]) -> bool:
    """A page whose purpose is its login form."""
    own = _own(blocks)
    prose = _prose(own)
    top = next((block.text for block in own if block.tag in ("h1", "h2")), "")
    named = any(_SIGN_IN.search(text) for text in (title, top) if len(text) < 150)
    fields = [field for field in root.iter("input") if field.get("type", "").lower() == "password"][:20]
    if not fields:
        # Some ask for the name first, and for the password on the next page.
        asks = root.xpath("//input[@type='email' or contains(@autocomplete, 'username')]")
        return (
            prose < 200 and any(_SIGN_IN.match(text) for text in (title, top)) and not all(map(_boxed, asks))
        )
    fields = [field for field in fields if _signs_in(field)]
    if not fields:
        return False
    placed = not all(map(_boxed, fields))
    if _SIGN_IN.search(title) or (named and placed):
        return prose < (2000 if placed else 500)
    if not placed or _SIGN_UP.search(title) or _SIGN_UP.search(top):
        return False
    return prose < 400 and sum(len(block.text) for block in own if not block.zone & FORM) < 800


def _signs_in(field: Element) -> bool:
    """Forms that open an account or change a password ask for more."""
    form = next(field.iterancestors("form"), None)
    if form is None:
        return True
    types = [other.get("type", "text").lower() for other in form.iter("input")]
    return types.count("password") == 1 and types.count("text") + types.count("email") <= 3


def _boxed(field: Element) -> bool:
    for outer in field.iterancestors():
        if outer.tag in ("main", "body") or outer.find(".//main") is not None:
            break
        if outer.tag in ("header", "nav", "aside", "footer"):
            return True
        if _BOX.search(f"{outer.get('class', '')} {outer.get('id', '')}") and outer.find(".//h1") is None:
            return True
    return False


def _own(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if block.text and not block.zone & OUTSIDE]


def _prose(blocks: Sequence[Block]) -> int:
    """Bytes of running text, as against links and labels."""
    sizes = (len(b.text.encode()) for b in blocks if b.linked * 2 < len(b.text))
    return sum(size for size in sizes if size > 60)
