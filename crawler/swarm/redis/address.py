"""A swarm's address: a Redis URL, which may name one of several crawls."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from crawler.errors import UsageError

PASSWORD_VARIABLE = "OPIC_SWARM_PASSWORD"
MOST_PARTITIONS = 256
NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)

_PLAIN, _SECURE = ("redis", "valkey"), ("rediss", "valkeys")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = ("crawl", "partitions", "db", *_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")


@dataclass(frozen=True)
class Address:
    """A parsed URL. Errors never quote it, since any part of a malformed URL may be the password."""

    url: str  # without the password, so it may be shown and saved
    crawl: str
    partitions: int | None
    connection: dict[str, Any] = field(repr=False)  # arguments for redis-py

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(text.strip())
            port = parts.port or 6379
        except ValueError:
            raise _malformed("its host or port is not valid") from None
        if "@" in parts.path + parts.query + parts.fragment:
            raise _malformed("write a / ? or # in a password as %2F %3F or %23")
        options = _options(parts.query)
        if parts.scheme == "unix" and parts.path:
            connection: dict[str, Any] = {"unix_socket_path": unquote(parts.path)}
            database = options.get("db", "0")
        elif parts.scheme in _PLAIN + _SECURE and parts.hostname:
            connection = {"host": parts.hostname, "port": port}
            database = options.get("db", parts.path.strip("/") or "0")
        else:
            raise _malformed("it must start with redis://, rediss:// or unix://")
        if not database.isdecimal() or len(database) > 9 or parts.fragment:
            raise _malformed("a database is a number, and a crawl is named by ?crawl=NAME")
        connection |= {"db": int(database), **_tls(options, parts.scheme in _SECURE)}
        connection["username"] = unquote(parts.username or "") or None
        connection["password"] = unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE) or None
        # Without a password, the user name is left out too: it may be a password that lacks its colon.
        user = f"{parts.username}@" if parts.username and connection["password"] else ""
        query = f"?{urlencode(options, safe='/')}" if options else ""
        url = f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}{query}"
        return cls(url, _crawl(options), _partitions(options), connection)

    def __str__(self) -> str:
        return self.url


def _options(query: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not options.keys() <= set(_OPTIONS):
        raise _malformed(f"it may have only the options {', '.join(_OPTIONS)}")
    return options


def _tls(options: dict[str, str], secure: bool) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if name.startswith("ssl_")}
    if not secure:
        if given:
            raise _malformed(f"{next(iter(given))} needs rediss://")
        return {}
    for name in given.keys() & _TLS_FILES:
        options[name] = given[name] = os.path.abspath(os.path.expanduser(given[name]))
        if not os.path.isfile(given[name]):
            raise _malformed(f"there is no file {given[name]} for {name}")
    if given.get("ssl_cert_reqs", "required") not in ("none", "required"):
        raise _malformed("ssl_cert_reqs is none or required")
    checks_name = given.get("ssl_check_hostname", "").lower() not in ("false", "no", "0")
    return {**given, "ssl": True, "ssl_check_hostname": checks_name}


def _crawl(options: dict[str, str]) -> str:
    if not NAME.fullmatch(name := options.get("crawl", "default")):
        raise _malformed("a crawl's name is up to 64 letters, digits and . _ -")
    return name


def _partitions(options: dict[str, str]) -> int | None:
    if (text := options.get("partitions")) is None:
        return None
    if not text.isdecimal() or len(text) > 3 or not 1 <= int(text) <= MOST_PARTITIONS:
        raise _malformed(f"partitions is a number from 1 to {MOST_PARTITIONS}")
    return int(text) if int(text) > 1 else None  # one slot would leave all members but one idle


def _malformed(cause: str) -> UsageError:
    return UsageError(f"the swarm is not a URL like redis://HOST:6379/0: {cause}")
