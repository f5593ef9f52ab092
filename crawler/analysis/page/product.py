"""The product that a page is about: from what it declares, and else from what it shows."""

import re
from collections.abc import Iterator
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from crawler.analysis.page import Data, Product, prices
from crawler.analysis.page.metadata import ARTICLES
from crawler.analysis.page.structured import Node, listed, subjects, types_of
from crawler.analysis.page.tree import Element, text_of

_PRODUCTS = {"product", "productgroup", "productmodel", "individualproduct", "vehicle", "car"}
_STATES = "InStock OutOfStock PreOrder PreSale BackOrder SoldOut Discontinued LimitedAvailability InStoreOnly"
_AVAILABILITIES = {name.lower(): name for name in f"{_STATES} OnlineOnly MadeToOrder Reserved".split()}
_AVAILABILITIES |= {"oos": "OutOfStock", "available": "InStock"}
_LEAST_LIKENESS = 0.6
_LONGEST_NAME = 1000


def read(root: Element, data: Data) -> Product | None:
    """None if the page is not about one product."""
    title = _title(root, data)
    heading = "" if title is None else text_of(title)[:_LONGEST_NAME]
    every = [*subjects(data["json_ld"]), *subjects(data["microdata"])]
    nodes = _own([node for node in every if _PRODUCTS & {*types_of(node)} or "offers" in node], heading, root)
    if nodes is None:
        return None
    by_id = {node["@id"]: node for node in every if isinstance(node.get("@id"), str)}
    offers = [offer for node in nodes for offer in _offers(node, by_id)]
    offers += [*(node for node in every if "offer" in types_of(node)), _open_graph(data)]
    priced, price = next(((offer, found) for offer in offers if (found := _price(offer))), ({}, None))
    is_declared = bool(nodes or price) or "product" in str(data["open_graph"].get("og:type", "")).lower()
    currency = _first([priced, *listed(priced.get("priceSpecification")), *offers], "priceCurrency")
    is_code = currency and re.fullmatch("[A-Za-z]{3}", currency)
    currency = (
        currency.upper() if currency and is_code else prices.currency_in(f"{currency} {priced.get('price')}")
    )
    is_article = any(ARTICLES.intersection(types_of(node)) for node in every)
    may_show = price is None and title is not None and (is_declared or not is_article)
    if may_show and (shown := prices.shown(root, title)) and (is_declared or shown.is_sure):
        price, currency = shown.amount, currency or shown.currency
    elif not is_declared:
        return None
    state = re.sub(r".*/|[\W_]", "", _first([priced, *offers], "availability") or "").lower()
    return Product(
        name=_first(nodes, "name") or heading or _first([data["open_graph"]], "og:title"),
        price=f"{price:f}" if price else None,
        currency=currency,
        sku=_first([*nodes, priced, *offers], "sku") or _first(nodes, "productID"),
        availability=_AVAILABILITIES.get(state),
    )


def _title(root: Element, data: Data) -> Element | None:
    """The heading that the page's title repeats most of, or else its first <h1>."""
    named = " ".join(
        f"{root.findtext('.//title')} {data['open_graph'].get('og:title', '')}"[:2000].casefold().split()
    )
    headings = [(one, text) for one in islice(root.iter("h1", "h2"), 30) if (text := text_of(one).casefold())]
    best = max(
        headings,
        key=lambda one: (one[1][:15] in named) * len(one[1]) + 10 * (one[0].tag == "h1"),
        default=None,
    )
    return best and best[0]


def _own(nodes: list[Node], heading: str, root: Element) -> list[Node] | None:
    """The nodes that describe the page's own product, or None if it lists several others."""
    names = [(_first([node], "name") or "").casefold()[:100] for node in nodes]
    if len(set(filter(None, names))) < 2:
        return nodes
    titles = [text.casefold()[:100] for text in (heading, root.findtext(".//title") or "") if text]

    def likeness(name: str) -> float:
        return max(
            (SequenceMatcher(None, name, title).ratio() + (name in title) / 2 for title in titles), default=0
        )

    best = max(filter(None, names), key=likeness)
    if likeness(best) < _LEAST_LIKENESS:
        return None
    return [node for node, name in zip(nodes, names, strict=True) if name == best]


def _offers(node: Node, by_id: dict[str, Node]) -> Iterator[Node]:
    """Its offers and those of its variants, and itself, as some pages put the price there."""
    waiting = [*listed(node.get("offers")), node, *listed(node.get("hasVariant"))]
    for offer in islice(waiting, 200):
        if isinstance(offer, dict):
            offer = by_id.get(str(offer.get("@id")), {}) | offer if offer is not node else offer
            waiting += listed(offer.get("offers")) if offer is not node else ()
            yield offer


def _open_graph(data: Data) -> Node:
    """Its product, as an offer."""
    tags = {name.partition(":")[2]: value for name, value in data["open_graph"].items()}
    names = {"priceCurrency": "price:currency", "availability": "availability", "sku": "retailer_item_id"}
    price = tags.get("sale_price:amount") or tags.get("price:amount")
    return {"price": price} | {name: tags.get(tag) for name, tag in names.items()}


def _price(offer: Node) -> Decimal | None:
    # A specification with a type is a list price or the like.
    specified = (one for one in listed(offer.get("priceSpecification")) if isinstance(one, dict))
    current = [one.get("price") for one in specified if "Sale" in str(one.get("priceType", "Sale"))]
    values = (*listed(offer.get("price")), *current, *listed(offer.get("lowPrice")))
    return next(filter(None, map(prices.amount_of, values)), None)


def _first(nodes: list[Any], name: str) -> str | None:
    values = (value for node in nodes if isinstance(node, dict) for value in listed(node.get(name)))
    texts = (" ".join(str(value).split()) for value in values if isinstance(value, str | int))
    return next((text[:_LONGEST_NAME] for text in texts if text), None)
