"""The addresses that a page names outside its links: in a button's attributes, or as an embedded document."""

import re
from collections.abc import Mapping

from crawler.web.script_redirects import click_targets

Attributes = Mapping[str, str | None]

_NO_DOCUMENT = re.compile(
    r"^(?:image|video|audio)/|flash|\.(?:svg|swf|png|gif|jpe?g|webp|mp[34]|mov|webm|wav|midi?)(?:[?#]|$)",
    re.I,
)


def embedded_document(name: str, attributes: Attributes) -> str | None:
    """What an <object> or an <embed> shows, unless it is a picture, a sound or a film."""
    reference = (attributes.get("data" if name == "object" else "src") or "").strip()
    is_media = _NO_DOCUMENT.search(attributes.get("type") or "") or _NO_DOCUMENT.search(reference[:2048])
    return reference if reference and not is_media else None


def scripted_references(attributes: Attributes) -> list[str]:
    """The fixed addresses to which pressing an element leads."""
    found = [value for name in ("hx-get", "data-hx-get", "data-href") if (value := attributes.get(name))]
    href = attributes.get("href") or ""
    for code in (attributes.get("onclick"), href[11:] if href[:11].lower() == "javascript:" else None):
        if code and ("location" in code or "open" in code):
            found += click_targets(code)
    return [reference for reference in found if "{" not in reference]  # a template is no address


def may_act(reference: str, attributes: Attributes, label: str, page_url: str) -> bool:
    """Whether the element looks like one that buys, deletes, sends or consents."""
    from crawler.web.acting import acting_words  # these patterns take a while to compile
    from crawler.web.actions import asks_to_confirm, has_other_method

    if asks_to_confirm(attributes) or has_other_method(attributes):
        return True
    # A long text is an entry's own, as on a row or a card that can be pressed.
    labels = (label, *map(attributes.get, ("value", "title", "aria-label")))
    return any(text and len(text.split()) <= 6 and acting_words(text) for text in labels) or bool(
        acting_words(reference) - acting_words(page_url)
    )
