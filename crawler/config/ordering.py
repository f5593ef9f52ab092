"""Parsers for the arguments and settings that choose the order. Each raises ValueError, like `values`."""

import json
from collections.abc import Mapping

from crawler.config import values
from crawler.frontier import orders
from crawler.frontier.config import FrontierConfig
from crawler.frontier.topic import Topic


def order(value: object) -> str:
    """A built-in order, or the import path of a class."""
    name = f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else str(value).strip()
    if "." not in name:
        return values.choice(*orders.ORDERS)(name)
    orders.find_class(name)
    return name


def topic(value: object) -> str:
    if words := values.text(value).strip():
        Topic(words)
    return words


def suffix_weights(value: object) -> dict[str, float]:
    """From a dict, its JSON, or `edu=2,ac.uk=2`."""
    if value is None:
        return FrontierConfig().suffix_weights
    try:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = json.loads(value)
        if not isinstance(value, Mapping):
            value = dict(pair.split("=") for pair in values.text(value).replace(",", " ").split())
        return {
            str(suffix).strip(".").lower().encode("idna").decode(): values.number()(weight)
            for suffix, weight in value.items()
        }
    except ValueError:
        raise ValueError("expected suffixes with weights of at least 0, such as edu=2,ac.uk=2") from None
