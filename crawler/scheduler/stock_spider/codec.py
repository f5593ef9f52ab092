"""Requests as JSON. Unlike pickle, reading it back can build only requests, items and plain values."""

import dataclasses
import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from scrapy import Item, Request, Spider
from scrapy.utils.misc import load_object
from scrapy.utils.request import request_from_dict

# Type: (its tag, how to make it simpler, how to build it again). A subclass would come back changed.
_KINDS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: ("bytes", lambda value: b64encode(value).decode(), b64decode),
    tuple: ("tuple", list, tuple),
    set: ("set", list, set),
    frozenset: ("frozenset", list, frozenset),
    dict: ("dict", lambda value: [list(pair) for pair in value.items()], dict),
    date: ("date", date.isoformat, date.fromisoformat),
    datetime: ("datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: (
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda n: timedelta(*n),
    ),
    Decimal: ("decimal", str, Decimal),
}
_BUILDERS = {tag: build for tag, _, build in _KINDS.values()}


def encode(request: Request, spider: Spider) -> bytes:
    """Raises ValueError, saying what cannot be saved."""
    fields = request.to_dict(spider=spider)
    if "_class" in fields:
        _class_path(type(request))
    try:
        return json.dumps({name: _simplify(value) for name, value in fields.items()}).encode()
    except RecursionError:
        raise ValueError("it refers to itself") from None


def decode(data: bytes, spider: Spider) -> Request:
    fields = {name: _restore(value) for name, value in json.loads(data).items()}
    if "_class" in fields and not issubclass(load_object(fields["_class"]), Request):
        raise ValueError(f"{fields['_class']} is not a request class")
    return request_from_dict(fields, spider=spider)


def _simplify(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, str) and kind.__module__.startswith("lxml"):  # such as CrawlSpider's link_text
        return str(value)
    if kind is list:
        return [_simplify(part) for part in value]
    if kind in _KINDS:
        tag, simplify, _ = _KINDS[kind]
        return {tag: _simplify(simplify(value))}
    if isinstance(value, Item):
        return {"item": [_class_path(kind), _simplify(dict(value))]}
    if dataclasses.is_dataclass(kind):
        parts = {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if hasattr(value, field.name)
        }
        return {"item": [_class_path(kind), _simplify(getattr(value, "__dict__", {}) | parts)]}
    raise ValueError(f"it holds a {kind.__name__}")


def _restore(value: Any) -> Any:
    if isinstance(value, list):
        return [_restore(part) for part in value]
    if not isinstance(value, dict):
        return value
    ((tag, inner),) = value.items()
    return _item(*_restore(inner)) if tag == "item" else _BUILDERS[tag](_restore(inner))


def _item(path: str, fields: dict[str, Any]) -> Any:
    kind = load_object(path)
    if isinstance(kind, type) and issubclass(kind, Item):
        return kind(fields)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        raise ValueError(f"{path} is not an item class")
    item = object.__new__(kind)  # its __post_init__ has already run once
    for name, value in fields.items():
        object.__setattr__(item, name, value)
    return item


def _class_path(kind: type) -> str:
    if "." in kind.__qualname__:
        raise ValueError(f"the class {kind.__qualname__} is not at the top of its module")
    return f"{kind.__module__}.{kind.__qualname__}"
