"""The type on which all values of a column agree. It is text where they can be read in two ways."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

from crawler.analysis.page.prices import CURRENCY

Value = str | int | Decimal | date | datetime | None

_MOST_DIGITS = 22  # with the separators, so that an integer fits in 64 bits
_MOST_PLAIN_DIGITS = 9  # a longer run of digits is a code, such as an ISBN
_NUMBERS = {
    point: re.compile(
        rf"[-−]?(?:0|[1-9]\d*|[1-9]\d{{0,2}}([{group}\s'’])\d{{3}}(?:\1\d{{3}})*)(?:[{point}]\d+)?", re.ASCII
    )
    for point, group in (".,", ",.")
}
_PRICE = re.compile(rf"([-−]?)({CURRENCY})\.? ?([-−]?[\d.,'’ ]+)|([-−]?[\d.,'’ ]+?) ?({CURRENCY})\.?")
_LAYOUTS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
]
_IN_WORDS = ["%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"]
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ", re.IGNORECASE)


def _number(point: str, text: str) -> Decimal | None:
    if (
        len(text) > _MOST_DIGITS
        or not _NUMBERS[point].fullmatch(text)
        or (text.isdigit() and len(text) > _MOST_PLAIN_DIGITS)
    ):
        return None
    return Decimal(re.sub(rf"[^-\d{point}]", "", text.replace("−", "-")).replace(point, "."))


def _price(point: str, text: str) -> Decimal | None:
    """No price has exactly three decimals, unless it starts with 0."""
    if not (found := _PRICE.fullmatch(text)):
        return None
    digits = (found[1] or "") + (found[3] or found[4]).strip()
    return None if re.search(rf"[1-9]\d*[{point}]\d{{3}}$", digits) else _number(point, digits)


def _date(layout: str, text: str) -> date | None:
    with suppress(ValueError):
        return datetime.strptime(text, layout).date()
    return None


def _date_in_words(text: str) -> date | None:
    text = " ".join(re.sub(r"[,.]|(?<=\d)(?:st|nd|rd|th)\b", " ", text).replace("Sept ", "Sep ").split())
    return next(filter(None, (_date(layout, _WEEKDAY.sub("", text)) for layout in _IN_WORDS)), None)


def _time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.astimezone(UTC)
    return None


def day_of(text: str) -> date | None:
    """The day of a date that can be read in only one way."""
    if len(text) > 40 or not re.search(r"[12]\d{3}", text):
        return None
    return _date("%Y-%m-%d", text[:10]) or _date_in_words(text)


_READINGS: list[tuple[str, Callable[[str], Value]]] = [
    *(("number", partial(_number, point)) for point in ".,"),
    *(("price", partial(_price, point)) for point in ".,"),
    *(("date", partial(_date, layout)) for layout in _LAYOUTS),
    ("date", _date_in_words),
    ("time", _time),
]


class ColumnType:
    """Is shown every value of a column, and then converts them."""

    def __init__(self, is_declared: bool = False) -> None:
        """A declared number, such as a product's price, always has a decimal point."""
        self._readings = [one for at, one in enumerate(_READINGS) if not (is_declared and at == 1)]
        self._differed: set[tuple[object, object]] = set()
        self._currencies: set[str] = set()
        self._is_empty = True
        self.decimals = 0

    def see(self, text: str) -> None:
        self._is_empty = False
        if not self._readings:
            return
        found = [
            (one, value) for one in self._readings if len(text) < 50 and (value := one[1](text)) is not None
        ]
        self._readings = [one for one, _ in found]
        self._differed |= {(one, other) for one, first in found for other, second in found if first != second}
        for (name, _), value in found[:1]:
            if isinstance(value, Decimal):
                self.decimals = max(self.decimals, -int(value.as_tuple().exponent))
            if name == "price" and (price := _PRICE.fullmatch(text)):
                self._currencies.add(price[2] or price[5])

    @property
    def name(self) -> str:
        """`text`, `integer`, `number`, `price`, `date` or `time`."""
        is_ambiguous = any((self._readings[0], other) in self._differed for other in self._readings[1:])
        if (
            self._is_empty
            or not self._readings
            or is_ambiguous
            or len(self._currencies) > 1
            or self.decimals > 8
        ):
            return "text"
        name = self._readings[0][0]
        return "integer" if name == "number" and not self.decimals else name

    @property
    def currency(self) -> str | None:
        """As the prices write it."""
        return min(self._currencies) if self.name == "price" else None

    def converter(self) -> Callable[[str], Value]:
        if self.name == "text":
            return str
        read = self._readings[0][1]
        return (lambda text: int(str(read(text)))) if self.name == "integer" else read
