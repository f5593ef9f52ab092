"""Finding a page's login form, and filling it in as a browser would."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from secrets import token_hex
from urllib.parse import urlencode

from lxml import etree, html
from w3lib.encoding import resolve_encoding

from crawler.formatting import nearest
from crawler.web.decoding import charset, decode
from crawler.web.hidden_fields import HiddenFields
from crawler.web.text import printable
from crawler.web.urls import canonical

URL_ENCODED, MULTIPART, PLAIN = "application/x-www-form-urlencoded", "multipart/form-data", "text/plain"

_USER_NAMES = ("user", "username", "user_name", "name", "login", "email")
_PASSWORD_NAMES = ("password", "pass", "passwd")
_NOT_TYPED = ("hidden", "submit", "image", "button", "reset", "checkbox", "radio", "file", "password")
_IN_QUOTES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
_LOGIN = re.compile(r"(?:log|sign).?[io]n|session|auth|anmeld|connexion", re.IGNORECASE)
_REGISTRATION = re.compile(r"regist|sign.?up|join|create|new.?(?:user|account|pass)|reset", re.IGNORECASE)


@dataclass
class LoginForm:
    """One form of a page: how likely it is to be the login form, and what submitting it sends."""

    position: int  # among the page's forms
    action: str | None  # None if it is not an http or https URL
    values: list[tuple[str, str]]  # what it sends as it stands, with hidden fields and its button
    places: dict[str, int]  # where in `values` each name's typed value goes
    names: list[str]  # of all its fields
    decoys: set[str]  # the names of hidden fields that a person would leave empty
    user: str | None  # the name of the field that seems to take the user's name
    passwords: list[str]
    typed: int  # the number of other fields to type in
    words: str  # of its attributes and its button
    is_shown: bool
    codec: str
    content_type: str  # of the body to post

    def likelihood(self, given: Collection[str] = ()) -> tuple[int, ...]:
        """Higher for a form that is more surely the one to sign in with."""
        is_named = bool(_LOGIN.search(self.words)) - bool(_REGISTRATION.search(self.words))
        return (
            sum(name in self.names for name in given),
            -len(self.passwords),
            self.typed <= 2,
            is_named,
            self.is_shown,
            -self.typed,
        )

    def fill(self, given: Mapping[str, str]) -> bytes:
        """The body to post. `user` and `password` stand for those fields, whatever the form calls them."""
        usual = dict.fromkeys(_USER_NAMES, self.user) | dict.fromkeys(_PASSWORD_NAMES, self.passwords[0])
        # A decoy often has one of the usual names.
        exact = [name for name in self.names if name not in self.decoys or not usual.get(name.lower())]
        filled = {name: value for name, value in given.items() if name in exact}
        strange = [name for name in given if name not in exact]
        for name in list(strange):
            if (own := usual.get(name.lower())) and own not in filled:
                filled[own] = given[name]
                strange.remove(name)
        # Other names are sent too, as a script may add fields. But a misspelt one must not cost a try.
        if filled.keys().isdisjoint(self.passwords) or (strange and self.user and self.user not in filled):
            needed = " and ".join(filter(None, [self.user, self.passwords[0]]))
            wrong = f"has no field {strange[0]} ({nearest(strange[0], self.names)}), and " if strange else ""
            raise ValueError(printable(f"its form {wrong}needs the fields {needed}")[:500])
        pairs = list(self.values)
        for name, value in filled.items():
            if name in self.places:
                pairs[self.places[name]] = name, value
            else:
                pairs.append((name, value))
        return self._encode(pairs + [(name, given[name]) for name in strange])

    def _encode(self, pairs: list[tuple[str, str]]) -> bytes:
        pairs = [(name, re.sub(r"\r\n?|\n", "\r\n", value)) for name, value in pairs]
        if self.content_type == URL_ENCODED:
            return urlencode(pairs, encoding=self.codec, errors="xmlcharrefreplace").encode()
        if self.content_type == PLAIN:
            text = "".join(f"{name}={value}\r\n" for name, value in pairs)
        else:
            boundary = f"--{self.content_type.rpartition('=')[2]}"
            start = f"{boundary}\r\nContent-Disposition: form-data; name="
            parts = (f'{start}"{name.translate(_IN_QUOTES)}"\r\n\r\n{value}\r\n' for name, value in pairs)
            text = f"{''.join(parts)}{boundary}--\r\n"
        return text.encode(self.codec, "xmlcharrefreplace")


def find_login_form(
    body: bytes, content_type: str, url: str, given: Collection[str] = ()
) -> LoginForm | None:
    """The form with a password field that best suits the `given` field names, and is not for registering."""
    forms = password_forms(body, content_type, url)
    return max(forms, key=lambda form: form.likelihood(given), default=None)


def password_forms(body: bytes, content_type: str, url: str) -> Iterator[LoginForm]:
    text = decode(body, content_type)
    if not re.search(r"""type\s*=\s*["']?password""", text, re.IGNORECASE):
        return
    # Unlike an HTML5 parser, lxml keeps the fields inside a form that is misplaced in a table.
    root = etree.fromstring(text.encode(errors="replace"), html.HTMLParser(encoding="utf-8"))
    if root is None:
        return
    codec = charset(body, content_type)
    codec, hidden = _for_sending(codec), HiddenFields(root)
    base = canonical(root.xpath("string(//base/@href)"), url, codec) or url
    for field in root.xpath("//*[@form]")[:100]:  # which may stand outside its form
        for form in root.xpath("//form[@id = $id]", id=field.get("form"))[:1]:
            if form not in field.iterancestors() and field not in form.iterancestors() and field is not form:
                form.append(field)
    for position, form in enumerate(root.xpath("//form")[:200]):
        if found := _read(form, position, url, base, codec, hidden):
            yield found


def _read(
    form: html.FormElement, position: int, url: str, base: str, codec: str, hidden: HiddenFields
) -> LoginForm | None:
    fields = form.xpath(".//*[self::input or self::select or self::textarea][@name != ''][not(@disabled)]")
    inputs = [field for field in fields if field.tag == "input"]
    every_password = [field for field in inputs if field.type == "password"]
    every_typed = [field for field in inputs if field.type not in _NOT_TYPED]
    if not every_password:
        return None
    passwords, typed = _most_visible(every_password, hidden), _most_visible(every_typed, hidden)
    shown = {*passwords, *typed}
    before = [field for field in inputs[: inputs.index(passwords[0])] if field in shown]
    declared = [field for field in typed if "username" in field.get("autocomplete", "").lower().split()]
    named = [field for field in before if re.search(r"user|login|mail", field.name, re.IGNORECASE)]
    user = (declared or named or before[::-1] or typed or [None])[0]
    own_codec = _accepted_codec(form, codec)
    values: list[tuple[str, str]] = []
    places: dict[str, int] = {}
    for field in fields:
        for value in _values(field, own_codec):
            if field in shown or field.name not in places:
                places[field.name] = len(values)
            values.append((field.name, value))
    action, words = form.get("action"), [form.get(name, "") for name in ("id", "name", "class", "action")]
    enctype = form.get("enctype", "")
    if (button := next(filter(_submits, form.iter("input", "button")), None)) is not None:
        name, action = button.get("name"), button.get("formaction", action)
        enctype = button.get("formenctype", enctype)
        words += [name or "", button.get("value", ""), button.text_content()]
        if button.get("type", "").lower() == "image":
            values += [(f"{name}.{axis}" if name else axis, "1") for axis in "xy"]
        elif name:
            places.setdefault(name, len(values))
            values.append((name, button.get("value", "")))
    names = [field.get("name") for field in form.iter("input", "select", "textarea", "button")]
    content_types = {MULTIPART: f"{MULTIPART}; boundary={token_hex(16)}", PLAIN: PLAIN}
    return LoginForm(
        position=position,
        action=canonical(action, base, codec) if action and action.strip() else url,
        values=values,
        places=places,
        names=list(dict.fromkeys(filter(None, names))),
        decoys={field.name for field in every_password + every_typed} - {field.name for field in shown},
        user=None if user is None else user.name,
        passwords=[field.name for field in passwords],
        typed=len(typed),
        words=" ".join(words),
        is_shown=not hidden.depth(passwords[0]),
        codec=own_codec,
        content_type=content_types.get(enctype.strip().lower(), URL_ENCODED),
    )


def _most_visible(fields: list[html.InputElement], hidden: HiddenFields) -> list[html.InputElement]:
    """All may be hidden, until a script opens a dialog or the form's next step."""
    depths = list(map(hidden.depth, fields))
    least = min(depths, default=0)
    return [field for field, depth in zip(fields, depths, strict=True) if depth == least]


def _values(field: html.HtmlElement, codec: str) -> list[str]:
    """What a field sends as it stands. An empty one is sent too, and a ticked box without a value is "on"."""
    if field.tag == "select":
        return list(field.value) if field.multiple else [] if field.value is None else [field.value]
    if field.tag == "input":
        if field.type in ("submit", "image", "button", "reset", "file"):
            return []
        if field.checkable and not field.checked:
            return []
        if field.type == "hidden" and field.name.lower() == "_charset_":
            return [codec.upper().replace("CP125", "windows-125")]
    return [field.value or ""]


def _accepted_codec(form: html.FormElement, page_codec: str) -> str:
    labels = form.get("accept-charset", "").replace(",", " ").split()
    return _for_sending(next(filter(None, map(resolve_encoding, labels)), "utf-8" if labels else page_codec))


def _for_sending(codec: str) -> str:
    return "utf-8" if codec.startswith(("utf", "replacement", "x-user-defined")) else codec


def _submits(field: html.HtmlElement) -> bool:
    return field.get("type", "submit" if field.tag == "button" else "").lower() in ("submit", "image")
