"""libcurl's pool of connections, and the options that say how a request reaches its site."""

import base64
import ctypes
import logging
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib.resources import as_file, files
from typing import Any

import pycurl
from scrapy.settings import BaseSettings

from crawler.run.tls import authorities, tls_settings
from crawler.web.proxy import Proxy

logger = logging.getLogger(__name__)

_SOCKETS = 256  # beyond so many, the one that has been idle longest is closed
_IDLE_SECONDS = 15
_SESSION_CACHES = 128  # libcurl keeps the TLS sessions of 25 sites in each
_HTTP2 = pycurl.CURL_HTTP_VERSION_2TLS
_LOWEST = {
    "TLSv1.0": pycurl.SSLVERSION_TLSv1_0,
    "TLSv1.1": pycurl.SSLVERSION_TLSv1_1,
    "TLSv1.2": pycurl.SSLVERSION_TLSv1_2,
    "TLSv1.3": pycurl.SSLVERSION_TLSv1_3,
}
_HIGHEST = {
    "TLSv1.0": pycurl.SSLVERSION_MAX_TLSv1_0,
    "TLSv1.1": pycurl.SSLVERSION_MAX_TLSv1_1,
    "TLSv1.2": pycurl.SSLVERSION_MAX_TLSv1_2,
    "TLSv1.3": pycurl.SSLVERSION_MAX_TLSv1_3,
}


class Mode(Enum):
    HTTP2 = "HTTP/2 if the server offers it"
    HTTP1 = "HTTP/1.1"
    LENIENT = "HTTP/1.1, with the response read by `LenientReader`"


@dataclass(slots=True)
class Route:
    """One way to a site. libcurl resolves no name itself, so it connects only where the guard allows."""

    site: str
    proxy: Proxy | None
    proxy_addresses: list[str]
    mode: Mode = Mode.HTTP2
    address: str | None = None  # None leaves the site's name to the proxy
    seconds: float = 0.0  # to connect
    authorities: int = 0  # an index into `authorities()`


class Connections:
    def __init__(self, settings: BaseSettings) -> None:
        self.pool = pycurl.AsyncCurlMulti()
        self.pool.setopt(pycurl.M_MAXCONNECTS, max(_SOCKETS, 2 * settings.getint("CONCURRENT_REQUESTS")))
        self._agent = str(settings["USER_AGENT"]).encode()
        self._options: dict[int, Any] = {
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.PROXY: "",  # or libcurl would read the environment
            pycurl.NOPROXY: "",
            pycurl.PATH_AS_IS: True,
            pycurl.NOSIGNAL: True,
            pycurl.DNS_CACHE_TIMEOUT: 0,
            pycurl.MAXAGE_CONN: _IDLE_SECONDS,
        }
        if bind := settings.get("DOWNLOAD_BIND_ADDRESS"):
            host, port = (bind, 0) if isinstance(bind, str) else bind
            self._options |= {pycurl.INTERFACE: f"host!{host}", pycurl.LOCALPORT: port}
        _accept_legacy_servers()
        tls = tls_settings(settings)
        self._tls_options: dict[int, Any] = {
            pycurl.SSLVERSION: _LOWEST[tls.lowest] | _HIGHEST[tls.highest],
            pycurl.SSL_CIPHER_LIST: tls.ciphers,
        }
        if not tls.verifies:
            checks = pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST
            proxy_checks = pycurl.PROXY_SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYHOST
            self._tls_options |= dict.fromkeys([*checks, *proxy_checks], 0)
        if settings.getbool("DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING"):
            self._tls_options |= {pycurl.VERBOSE: True, pycurl.DEBUGFUNCTION: _log_tls}
        self._sessions = cache(_new_session_cache)

    def handle(self, url: str, route: Route) -> pycurl.Curl:
        """A new handle, which the caller closes."""
        is_secure = route.site.startswith("https:")
        offers_http2 = is_secure and route.mode is Mode.HTTP2
        options = self._options | {
            pycurl.URL: url.encode(),
            pycurl.CONNECTTIMEOUT_MS: max(1, int(route.seconds * 1000)),
            pycurl.HTTP_VERSION: _HTTP2 if offers_http2 else pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.PIPEWAIT: offers_http2,  # so that a site's requests share one connection
        }
        if route.address:
            options[pycurl.CONNECT_TO] = [f"::{_bracketed(route.address)}:"]
        if route.proxy:
            options |= self._proxy_options(route.proxy, route.proxy_addresses)
        if route.proxy or is_secure:
            options |= self._tls_options | _authority_options(route.authorities)
            options[pycurl.SHARE] = self._sessions(hash(route.site) % _SESSION_CACHES)
        curl = pycurl.Curl()
        for option, value in options.items():
            curl.setopt(option, value)
        return curl

    def _proxy_options(self, proxy: Proxy, addresses: list[str]) -> dict[int, Any]:
        options: dict[int, Any] = {
            pycurl.PROXY: f"{proxy.scheme}://{_bracketed(proxy.host)}:{proxy.port}",
            pycurl.USERAGENT: self._agent,
        }
        if addresses != [proxy.host]:
            options[pycurl.RESOLVE] = [f"{proxy.host}:{proxy.port}:{','.join(map(_bracketed, addresses))}"]
        kind, _, login = proxy.authorization.partition(b" ")
        if kind.lower() == b"basic":  # given so, libcurl keeps each login's connections apart
            user, _, password = base64.urlsafe_b64decode(login + b"==").partition(b":")
            options |= {pycurl.PROXYUSERNAME: user, pycurl.PROXYPASSWORD: password}
        elif kind:
            options[pycurl.PROXYHEADER] = [b"Proxy-Authorization: " + proxy.authorization]
        return options


@cache
def _authority_options(index: int) -> dict[int, str | None]:
    """A file or a folder, never both: libcurl would then parse the file again for each connection."""
    path = authorities()[index]
    file, folder = (None, str(path)) if path.is_dir() else (str(path), None)
    return {
        pycurl.CAINFO: file,
        pycurl.CAPATH: folder,
        pycurl.PROXY_CAINFO: file,
        pycurl.PROXY_CAPATH: folder,
    }


def _accept_legacy_servers() -> None:
    """Browsers accept servers without RFC 5746. libcurl has no option for it, so its OpenSSL is told."""
    with as_file(files(__package__) / "openssl.cnf") as path, suppress(AttributeError):  # another TLS library
        extension = pycurl.global_init.__self__  # pycurl's C module, which links to that OpenSSL
        ctypes.CDLL(extension.__file__).CONF_modules_load_file(bytes(path), None, ctypes.c_ulong(0))


def _new_session_cache(_: int) -> pycurl.CurlShare:
    share = pycurl.CurlShare()
    share.setopt(pycurl.SH_SHARE, pycurl.LOCK_DATA_SSL_SESSION)
    return share


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def _log_tls(kind: int, text: bytes) -> None:
    if kind == pycurl.INFOTYPE_TEXT and text.startswith(b"SSL connection using"):
        logger.debug("%s", text.decode("latin-1").strip())
