"""One reply that each site has given in place of a page, kept so that the user can see the wall."""

import re
from html import unescape
from typing import NamedTuple

from crawler.store.catalog import Catalog
from crawler.web.decoding import decode
from crawler.web.links import sniffed_type
from crawler.web.prose import TAG, UNSEEN

_PREFIX = "wall sample "
_MOST_BYTES = 100_000
_LONGEST_TEXT = 1000
_BREAK = re.compile(rb"</(?:p|div|li|h[1-6]|title|tr|button|label)>|<br\b", re.IGNORECASE)


class Sample(NamedTuple):
    url: str
    status: int
    location: str
    text: str


def text_of(body: bytes, content_type: str) -> str:
    """The beginning of what a reply shows. A file that is not text shows nothing."""
    if not sniffed_type(body).startswith("text/"):
        return ""
    markup = b" ".join(
        UNSEEN.sub(b" ", decode(body[:_MOST_BYTES], content_type).encode(errors="replace")).split()
    )
    lines = unescape(TAG.sub(b" ", _BREAK.sub(rb"\n\g<0>", markup)).decode()).split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))[:_LONGEST_TEXT]


def save_sample(catalog: Catalog, site_id: int, sample: Sample) -> None:
    catalog.set(f"{_PREFIX}{site_id}", sample)


def forget_sample(catalog: Catalog, site_id: int) -> None:
    catalog.delete(f"{_PREFIX}{site_id}")


def stored_sample(catalog: Catalog, site_id: int) -> Sample | None:
    return Sample(*found) if (found := catalog.get(f"{_PREFIX}{site_id}")) else None
