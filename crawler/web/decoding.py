"""Bytes to text, by w3lib, which follows the HTML standard: BOM, header, declaration, then a guess."""

from w3lib.encoding import html_encoding, html_to_unicode


def decode(body: bytes, content_type: str = "") -> str:
    """The body as text, without its BOM. Bytes that cannot be decoded become U+FFFD."""
    return html_to_unicode(content_type, _padded(body))[1]


def charset(body: bytes, content_type: str = "") -> str:
    """The name of the codec that `decode` would use, for callers that stream or keep the bytes."""
    return html_encoding(content_type, _padded(body))


def _padded(body: bytes) -> bytes:
    # w3lib 2.6 (frostwork 0.2.2) panics on a body that ends here, and `except Exception` misses a panic.
    return body + b" " if body[-5:].lower() == b"<meta" else body
