"""A page's depth: how many links lead to it from a seed.

A sitemap's entry is not a link. A page that only a sitemap leads to has a depth beyond every limit, and so
have the pages that it links to, until a path from a seed is found.
"""

_DEEPEST = 65_000  # a count of links stops here
UNLINKED = _DEEPEST + 1
NO_DEPTH_LIMIT = 0xFFFF


def one_deeper(depth: int) -> int:
    return depth if depth in (_DEEPEST, NO_DEPTH_LIMIT) else depth + 1


def is_unlinked(depth: int) -> bool:
    return depth >= UNLINKED


def public_depth(depth: int) -> int:
    """The depth that users and orders see. Without a path from a seed, a sitemap's entry counts as a link."""
    return depth - _DEEPEST if depth >= UNLINKED else depth
