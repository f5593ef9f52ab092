"""Sorting a page's links into those that a signed-in crawl follows and those that it avoids."""

from collections.abc import Collection
from typing import NamedTuple

from crawler.web import actions, fallback_tokenizer, markup
from crawler.web.decoding import charset, decode
from crawler.web.outcome import ACTION, NOT_GET, SIGN_OUT
from crawler.web.routes import document_of, page_url
from crawler.web.sign_out import is_sign_out_label, is_sign_out_url
from crawler.web.urls import canonical, split


class PageLinks(NamedTuple):
    avoided: dict[str, str]  # each with its rule
    others: set[str]

    @property
    def sign_outs(self) -> set[str]:
        return {url for url, rule in self.avoided.items() if rule == SIGN_OUT}


def read_links(body: bytes, content_type: str, url: str, lasting: Collection[str] = ()) -> PageLinks:
    """The targets of an HTML page's anchors, `nofollow` or not. `lasting` values are no action's token."""
    text, codec = decode(body, content_type), charset(body, content_type)
    data = text.encode(errors="replace")
    if markup.suits_a_tree(data):
        page = markup.parse(data, True)
    else:
        page = fallback_tokenizer.scan(text, True, wanted=None)
    bases = (attributes.get("href") for name, attributes, _ in page.elements if name == "base")
    base = canonical(next(filter(None, bases), ""), url, codec) or url
    tokens = actions.declared_tokens(text)
    found: dict[str, set[str]] = {rule: set() for rule in ("", NOT_GET, ACTION, SIGN_OUT)}
    for name, attributes, label in page.elements:
        if name not in ("a", "area") or not (link := page_url(attributes.get("href") or "", base, codec)):
            continue
        # A script does the work of a link that leads here or home, and those pages do nothing.
        is_for_script = link in (url, document_of(url)) or split(link)[1] == "/"
        if is_sign_out_url(link) or (not is_for_script and is_sign_out_label(label, attributes)):
            found[SIGN_OUT].add(link)
        elif is_for_script:
            found[""].add(link)
        elif actions.carries_token(link, attributes, url, tokens, lasting):
            found[ACTION].add(link)
        elif actions.has_other_method(attributes):
            found[NOT_GET].add(link)
        else:
            found[ACTION if actions.asks_to_confirm(attributes) else ""].add(link)
    found[NOT_GET] -= found[""]  # a record is often shown and deleted at one URL
    avoided = {link: rule for rule, links in found.items() if rule for link in links}
    return PageLinks(avoided, found[""] - avoided.keys())
