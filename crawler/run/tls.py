"""Scrapy's TLS settings, checked, and the certificate authorities to trust."""

import os
import ssl
from functools import cache
from pathlib import Path
from typing import NamedTuple

from scrapy.settings import BaseSettings

from crawler.errors import UsageError

_VERSIONS = ("TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3")


class TlsSettings(NamedTuple):
    verifies: bool
    lowest: str
    highest: str
    ciphers: str


def tls_settings(settings: BaseSettings) -> TlsSettings:
    only = _version(settings, "DOWNLOADER_CLIENT_TLS_METHOD")
    highest = _version(settings, "DOWNLOAD_TLS_MAX_VERSION") or only or "TLSv1.3"
    lowest = _version(settings, "DOWNLOAD_TLS_MIN_VERSION") or only or min(highest, "TLSv1.2")
    if lowest > highest:
        raise UsageError("DOWNLOAD_TLS_MIN_VERSION is above DOWNLOAD_TLS_MAX_VERSION")
    ciphers = settings.get("DOWNLOADER_CLIENT_TLS_CIPHERS") or "DEFAULT"
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers(ciphers)
    except ssl.SSLError:
        raise UsageError(f"DOWNLOADER_CLIENT_TLS_CIPHERS: {ciphers!r} names no cipher of OpenSSL's") from None
    if path := os.environ.get("SSLKEYLOGFILE"):
        try:
            Path(path).open("ab").close()
        except OSError as error:
            raise UsageError(f"SSLKEYLOGFILE: cannot write {path}: {error.strerror}") from None
    ciphers += ":@SECLEVEL=0" if lowest < "TLSv1.2" else ""
    return TlsSettings(settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"), lowest, highest, ciphers)


@cache
def authorities() -> list[Path]:
    """The system's file and folder of certificate authorities, or certifi's file if it has neither."""
    paths = ssl.get_default_verify_paths()
    found = [paths.cafile, paths.capath if paths.capath and os.listdir(paths.capath) else None]
    if not any(found):
        import certifi

        return [Path(certifi.where())]
    return [Path(path) for path in found if path]


def _version(settings: BaseSettings, name: str) -> str | None:
    value = settings.get(name)
    if not value or value == "TLS":
        return None
    if value not in _VERSIONS:
        raise UsageError(f"{name} takes one of {', '.join(_VERSIONS)}, not {value!r}")
    return str(value)
