"""`Proxy`: a proxy's address and login, read from its URL."""

import base64
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, unquote_to_bytes, urlsplit

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    authorization: bytes = field(default=b"", repr=False)  # as in a Proxy-Authorization header
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: object, authorization: bytes = b"") -> Self:
        """A login in the URL outranks `authorization`. An error never quotes the text."""
        scheme, _, rest = with_scheme(text.strip() if isinstance(text, str) else "").partition("://")
        login, _, place = rest.rpartition("@")  # a password may hold any character
        if login:
            credentials = unquote_to_bytes(login if ":" in login else f"{login}:")
            authorization = b"Basic " + base64.b64encode(credentials)
        with suppress(ValueError, KeyError):
            url, usual_port = urlsplit(f"//{place}"), _PORTS[scheme.lower()]
            if url.hostname and url.port != 0 and place.isprintable() and " " not in place:
                password = unquote(login.partition(":")[2])
                return cls(scheme.lower(), url.hostname, url.port or usual_port, authorization, password)
        raise ValueError("expected a URL such as http://HOST:PORT, with http, https, socks5 or socks5h")

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def resolves_names(self) -> bool:
        return self.scheme != "socks5"


def with_scheme(address: str) -> str:
    return address if "://" in address else f"http://{address.removeprefix('//')}"
