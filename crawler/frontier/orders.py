"""How a page's priority becomes its rank in the queue."""

from crawler.store.records import Page

_PRECISION_BITS = 10


def cash_rank(page: Page) -> int:
    """Cash to its leading bits, so that an entry stays put until its cash grows by a thousandth or two."""
    shift = page.cash.bit_length() - _PRECISION_BITS
    return page.cash if shift <= 0 else (shift << _PRECISION_BITS - 1) + (page.cash >> shift)
