"""The TLS context that Scrapy's settings describe."""

import os
import ssl

from scrapy.settings import BaseSettings

from crawler.errors import UsageError

_VERSIONS = {
    "TLSv1.0": ssl.TLSVersion.TLSv1,
    "TLSv1.1": ssl.TLSVersion.TLSv1_1,
    "TLSv1.2": ssl.TLSVersion.TLSv1_2,
    "TLSv1.3": ssl.TLSVersion.TLSv1_3,
}
_LEGACY_SERVER_CONNECT = 0x4  # browsers accept servers without RFC 5746; `ssl` names this from Python 3.12


def tls_context(settings: BaseSettings) -> ssl.SSLContext:
    """A client's context. It trusts nobody until `load_authorities`, which is slow."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options |= _LEGACY_SERVER_CONNECT
    context.set_alpn_protocols(["http/1.1"])
    if not settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    only = _version(settings, "DOWNLOADER_CLIENT_TLS_METHOD")
    highest = _version(settings, "DOWNLOAD_TLS_MAX_VERSION") or only or ssl.TLSVersion.TLSv1_3
    lowest = _version(settings, "DOWNLOAD_TLS_MIN_VERSION") or only or min(highest, ssl.TLSVersion.TLSv1_2)
    if lowest > highest:
        raise UsageError("DOWNLOAD_TLS_MIN_VERSION is above DOWNLOAD_TLS_MAX_VERSION")
    context.minimum_version, context.maximum_version = lowest, highest
    # Python's own list leaves out the RSA and CBC ciphers that browsers still offer.
    ciphers = settings.get("DOWNLOADER_CLIENT_TLS_CIPHERS") or "DEFAULT"
    try:
        context.set_ciphers(f"{ciphers}:@SECLEVEL=0" if lowest < ssl.TLSVersion.TLSv1_2 else ciphers)
    except ssl.SSLError:
        raise UsageError(f"DOWNLOADER_CLIENT_TLS_CIPHERS: {ciphers!r} names no cipher of OpenSSL's") from None
    if path := os.environ.get("SSLKEYLOGFILE"):
        try:
            context.keylog_filename = path
        except OSError as error:
            raise UsageError(f"SSLKEYLOGFILE: cannot write {path}: {error.strerror}") from None
    return context


def load_authorities(context: ssl.SSLContext) -> None:
    """Trust the system's certificate authorities, or certifi's where the system has none."""
    paths = ssl.get_default_verify_paths()
    if paths.cafile or (paths.capath and os.listdir(paths.capath)):
        context.load_default_certs()
    else:
        import certifi

        context.load_verify_locations(certifi.where())


def _version(settings: BaseSettings, name: str) -> ssl.TLSVersion | None:
    value = settings.get(name)
    if not value or value == "TLS":
        return None
    if value not in _VERSIONS:
        raise UsageError(f"{name} takes one of {', '.join(_VERSIONS)}, not {value!r}")
    return _VERSIONS[value]
