"""Finding a page's login form, and filling it in as a browser would."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from lxml import etree, html

from crawler.formatting import nearest
from crawler.web.decoding import charset, decode
from crawler.web.text import printable
from crawler.web.urls import canonical

_USER_NAMES = ("user", "username", "user_name", "name", "login", "email")
_PASSWORD_NAMES = ("password", "pass", "passwd")
_NOT_TYPED = ("hidden", "submit", "image", "button", "reset", "checkbox", "radio", "file", "password")
_LOGIN = re.compile(r"(?:log|sign).?[io]n|session|auth|anmeld|connexion", re.IGNORECASE)
_REGISTRATION = re.compile(r"regist|sign.?up|join|create|new.?(?:user|account|pass)|reset", re.IGNORECASE)


@dataclass
class LoginForm:
    position: int  # among the page's forms
    action: str | None  # None if it is not an http or https URL
    values: list[tuple[str, str]]  # what it sends as it stands, with hidden fields and its button
    names: list[str]  # of all its fields
    user: str | None  # the name of the field that seems to take the user's name
    passwords: list[str]
    typed: int  # the number of other fields to type in
    words: str  # of its attributes and its button
    codec: str

    def likelihood(self, given: Collection[str] = ()) -> tuple[int, ...]:
        """Higher for a form that is more surely the one to sign in with."""
        is_named = bool(_LOGIN.search(self.words)) - bool(_REGISTRATION.search(self.words))
        return (
            sum(name in self.names for name in given),
            -len(self.passwords),
            self.typed <= 2,
            is_named,
            -self.typed,
        )

    def fill(self, given: Mapping[str, str]) -> bytes:
        """The body to post. `user` and `password` stand for those fields, whatever the form calls them."""
        usual = dict.fromkeys(_USER_NAMES, self.user) | dict.fromkeys(_PASSWORD_NAMES, self.passwords[0])
        filled = {name: value for name, value in given.items() if name in self.names}
        strange = [name for name in given if name not in self.names]
        for name in list(strange):
            if (own := usual.get(name.lower())) and own not in filled:
                filled[own] = given[name]
                strange.remove(name)
        # Other names are sent too, as a script may add fields. But a misspelt one must not cost a try.
        if filled.keys().isdisjoint(self.passwords) or (strange and self.user and self.user not in filled):
            needed = " and ".join(filter(None, [self.user, self.passwords[0]]))
            wrong = f"has no field {strange[0]} ({nearest(strange[0], self.names)}), and " if strange else ""
            raise ValueError(printable(f"its form {wrong}needs the fields {needed}")[:500])
        pairs = [pair for pair in self.values if pair[0] not in filled] + list(filled.items())
        pairs += [(name, given[name]) for name in strange]
        return urlencode(pairs, encoding=self.codec, errors="xmlcharrefreplace").encode()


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
    codec = "utf-8" if codec.startswith("utf") else codec
    base = canonical(root.xpath("string(//base/@href)"), url, codec) or url
    for field in root.xpath("//*[@form]")[:100]:  # which may stand outside its form
        for form in root.xpath("//form[@id = $id]", id=field.get("form"))[:1]:
            if form not in field.iterancestors() and field not in form.iterancestors() and field is not form:
                form.append(field)
    for position, form in enumerate(root.xpath("//form")[:200]):
        if found := _read(form, position, url, base, codec):
            yield found


def _read(form: html.FormElement, position: int, url: str, base: str, codec: str) -> LoginForm | None:
    inputs = [field for field in form.iter("input") if field.name and "disabled" not in field.attrib]
    if not (passwords := [field for field in inputs if field.type == "password"]):
        return None
    typed = [field for field in inputs if field.type not in _NOT_TYPED]
    before = [field for field in inputs[: inputs.index(passwords[0])] if field in typed]
    named = [field for field in before if re.search(r"user|login|mail", field.name, re.IGNORECASE)]
    user = (named or before[::-1] or typed or [None])[0]
    # A ticked box without a value sends "on", and a field that is empty is still sent.
    values = [(name, value or "") for name, value in form.form_values()]
    values += [
        (field.name, "") for field in inputs if field.value is None and field.type in ("hidden", "text")
    ]
    action, words = form.get("action"), [form.get(name, "") for name in ("id", "name", "class", "action")]
    if (button := next(filter(_submits, form.iter("input", "button")), None)) is not None:
        name, action = button.get("name"), button.get("formaction", action)
        words += [name or "", button.get("value", ""), button.text_content()]
        if button.get("type", "").lower() == "image":
            values += [(f"{name}.{axis}" if name else axis, "1") for axis in "xy"]
        elif name:
            values.append((name, button.get("value", "")))
    target = canonical(action, base, codec) if action and action.strip() else url
    names = [field.get("name") for field in form.iter("input", "select", "textarea", "button")]
    return LoginForm(
        position,
        target,
        values,
        list(dict.fromkeys(filter(None, names))),
        None if user is None else user.name,
        [field.name for field in passwords],
        len(typed),
        " ".join(words),
        codec,
    )


def _submits(field: html.HtmlElement) -> bool:
    return field.get("type", "submit" if field.tag == "button" else "").lower() in ("submit", "image")
