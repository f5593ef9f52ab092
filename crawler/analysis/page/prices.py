"""Prices as pages write them, and the one that a page shows for its own product."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from lxml import etree
from price_parser import Price

from crawler.analysis.page import zones
from crawler.analysis.page.tree import Element, text_of

_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "원": "KRW", "円": "JPY", "₪": "ILS", "₽": "RUB"}
_SIGNS |= {
    "zł": "PLN",
    "Kč": "CZK",
    "Ft": "HUF",
    "lei": "RON",
    "₺": "TRY",
    "₴": "UAH",
    "₫": "VND",
    "฿": "THB",
}
_SIGNS |= {"R$": "BRL", "US$": "USD", "CA$": "CAD", "A$": "AUD", "NT$": "TWD", "лв": "BGN", "kn": "HRK"}
_SHARED_SIGNS = ("$", "¥", "￥", "元", "kr", "Rs", "Fr", "TL", "руб")  # which name no one currency
_CODES = """
AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HRK HUF IDR ILS INR ISK JPY KES KRW
KZT MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"""
CURRENCY = "|".join(map(re.escape, sorted([*_SIGNS, *_SHARED_SIGNS, *_CODES.split()], key=len, reverse=True)))
_AMOUNT = r"\d(?>[\d.,'’]|\s(?=\d{3}\b)){0,18}+(?:[-–]{1,2})?"
_PRICE = re.compile(
    rf"(?<![^\W\d])(?:{CURRENCY})\.?\s?{_AMOUNT}|{_AMOUNT}\s?(?:{CURRENCY})(?![^\W\d])(?:\d\d\b)?"
)
_PLAIN = re.compile(r"\d{1,15}(?:\.\d{1,6})?")
_DIGIT = re.compile(r"\d")
_NAMED_PRICE = re.compile("price", re.IGNORECASE)
_OTHER_PRICE = re.compile(
    r"strike|line-through|(?<![a-z])(?:old|was|rrp|msrp|compare|crossed|barred|before|original|list"
    r"|sav(?:e|ings?)|shipping|delivery|coupon|per.?unit|unit.?price)(?![a-z])"
)
_UNSHOWN = {"script", "style", "noscript", "template", "select", "title", "svg"}
_LONGEST_PRICE = 50  # characters, with its label
_FARTHEST = 2500  # characters of text from the title
_MOST_CANDIDATES = 60


class Shown(NamedTuple):
    amount: Decimal
    currency: str | None
    is_sure: bool  # the markup calls it a price, and it stands by the title


def amount_of(value: object) -> Decimal | None:
    """A declared price. The standard's form comes first, so `1.299` is not 1,299."""
    text = (
        str(value).strip()[:100]
        if isinstance(value, str | int | float) and not isinstance(value, bool)
        else ""
    )
    amount: Decimal | None = Decimal(text) if _PLAIN.fullmatch(text) else Price.fromstring(text).amount
    return amount if amount and amount < 10**15 else None


def currency_in(text: str) -> str | None:
    """The ISO code, unless the text has none or only a sign such as `$`."""
    found = re.search(CURRENCY, text)
    return None if not found or found[0] in _SHARED_SIGNS else _SIGNS.get(found[0], found[0])


def shown(root: Element, title: Element) -> Shown | None:
    """The price that stands nearest to the title, unless it is struck out or another product's."""
    best, least, outer = None, float(_FARTHEST), {title, *title.iterancestors()}
    for element, distance in _candidates(root, title):
        text = text_of(element)
        if not (found := _PRICE.search(text)) or not (
            amount := Price.fromstring(_as_read(element, found[0])).amount
        ):
            continue
        around = [one for one in (element, *element.iterancestors()) if one not in outer]
        names = " ".join(
            f"{one.get('class', '')} {one.get('id', '')} {one.get('style', '')}"[:300] for one in around[:3]
        )
        if any(map(_is_apart, around)) or _OTHER_PRICE.search(
            re.sub("(?<=[a-z])(?=[A-Z])", " ", names).lower()
        ):
            continue
        is_named = bool(_NAMED_PRICE.search(names))
        cost = (
            distance * (1 if distance > 0 else -3) + 600 * (not is_named) + 20 * (len(text) - len(found[0]))
        )
        if cost < least and amount < 10**15:
            is_plain = is_named or len(text) == len(found[0])
            best, least = Shown(amount, currency_in(found[0]), is_plain and not _is_entry(around)), cost
    return best


def _candidates(root: Element, title: Element) -> Iterator[tuple[Element, int]]:
    """The innermost elements with a price and little else, each with the characters from the title to it."""
    offset, title_at, starts, found = 0, 0, {}, list[tuple[Element, int]]()
    last_digit = last_found = -1
    walk = etree.iterwalk(root, ("start", "end"))
    for event, element in walk:
        if event == "start":
            starts[element], text = offset, element.text
            if element.tag in _UNSHOWN:
                walk.skip_subtree()
                continue
        else:
            start, text = starts.pop(element), element.tail
            title_at = offset if element is title else title_at
            if (
                last_found < start <= last_digit
                and offset - start <= _LONGEST_PRICE
                and _PRICE.search(text_of(element))
            ):
                found.append((element, last_found := start))
        if text and (text := text.strip()):
            last_digit = offset if _DIGIT.search(text) else last_digit
            offset += len(text)
    near = sorted(((element, at - title_at) for element, at in found), key=lambda one: abs(one[1]))
    return islice(near, _MOST_CANDIDATES)


def _as_read(element: Element, price: str) -> str:
    """Raised cents often have no decimal mark before them."""
    parts = [str(part).strip() for part in element.itertext() if _DIGIT.search(part)]
    if len(parts) == 1 and not (element.tail or "").strip() and (following := element.getnext()) is not None:
        parts.append(text_of(following))
    if len(parts) == 2 and re.fullmatch(r"\d\d", parts[1]) and not re.search(r"[.,]\d\d(?!\d)", price):
        return re.sub(r"\D", "", parts[0]) + "." + parts[1]
    return price


def _is_apart(element: Element) -> bool:
    """Whether it is struck out, hidden, a link to another page, or in the page's frame."""
    if element.tag == "a":
        return not element.get("href", "#").startswith(("#", "javascript:"))
    return (
        element.tag in ("del", "s", "strike", "nav", "footer")
        or zones.is_out_of_sight(element)
        or zones.is_named_frame(element)
    )


def _is_entry(around: list[Element]) -> bool:
    """Whether one of these elements has others like it beside it, each with a linked picture and a price."""
    for element in around:
        alike = (
            one
            for one in islice(element.getparent().iterchildren(element.tag), 20)
            if one.get("class") == element.get("class")
        )
        if (
            sum(
                one.find(".//a//img") is not None and bool(_PRICE.search(text_of(one)[:2000]))
                for one in alike
            )
            > 1
        ):
            return True
    return False
