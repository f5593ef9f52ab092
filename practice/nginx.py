"""A private nginx on loopback, which shares nothing with the system's."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from practice.log import Logged
from practice.loopback import free_port, raise_descriptor_limit, require_loopback

MANY_REQUESTS = 1_000_000

_CONFIGURATION = """
{user}
daemon off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections {connections}; }}
http {{
    types {{
        text/html html htm; text/plain txt; text/css css; text/xml xml; application/xhtml+xml xhtml;
        application/javascript js; application/json json; application/pdf pdf; application/gzip gz;
        image/png png; image/jpeg jpg jpeg; image/gif gif; image/svg+xml svg;
    }}
    default_type application/octet-stream;
    charset {charset};
    sendfile on;
    {secure}
    keepalive_requests {requests};
    map $ssl_session_reused $resumed {{ r true; default false; }}
    log_not_found off;
    log_format hits escape=json '[$msec,"$server_addr:$server_port","$request_uri",$status,$body_bytes_sent,'
        '"$host","$server_protocol",$connection,$resumed]';
    access_log access.log hits;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    {servers}
}}
"""
_PROXY = "location / {{ proxy_pass http://127.0.0.1:{}; proxy_set_header Host $http_host; }}"
_SECURE = (
    "gzip on; gzip_static on; ssl_protocols TLSv1.2 TLSv1.3; "
    'ssl_certificate "{0}"; ssl_certificate_key "{0}";'
)


@dataclass
class Nginx(Logged):
    urls: dict[str, str]  # each site's URL, with no final slash, under the key it was given
    roots: dict[str, Path]  # each such URL's directory
    log_file: Path

    @property
    def seeds(self) -> list[str]:
        return [url + "/" for url in self.roots]


def find_nginx() -> str | None:
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@contextlib.contextmanager
def nginx(
    sites: Mapping[str, Path],
    charset: str | None = None,
    certificate: Path | None = None,
    http2: bool = False,
    requests_a_connection: int = MANY_REQUESTS,
    upstream_port: int | None = None,
) -> Iterator[Nginx]:
    """Serve each directory at its key: an IPv4 loopback address, on a free port, or address:port.

    With `certificate`, a file that also holds its key, the sites are served as most are: with TLS and gzip.
    With `upstream_port`, the requests go on to the server at that port of 127.0.0.1.
    """
    if (program := find_nginx()) is None:
        raise FileNotFoundError("nginx is missing: apt-get install nginx-light")
    hosts = {}
    for key in sites:
        address, _, port = key.partition(":")
        hosts[key] = f"{require_loopback(address)}:{port or free_port(address)}"
    protocols = " ssl" * bool(certificate) + " http2" * http2
    proxy = _PROXY.format(upstream_port) if upstream_port else ""
    configuration = _CONFIGURATION.format(
        # Root's workers would become "nobody", who cannot read a private temporary directory.
        user="user root;" if os.geteuid() == 0 else "",
        connections=min(raise_descriptor_limit(), 16_384),
        requests=requests_a_connection,
        charset=charset or "off",
        secure=_SECURE.format(certificate) if certificate else "",
        servers="\n".join(
            f'server {{ listen {hosts[key]}{protocols}; root "{root.resolve()}"; {proxy} }}'
            for key, root in sites.items()
        ),
    )
    with tempfile.TemporaryDirectory(prefix="nginx-") as directory:
        prefix = Path(directory)
        (prefix / "nginx.conf").write_text(configuration)
        with (prefix / "error.log").open("wb") as errors:
            command = [program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors)
        try:
            _wait_for_start(process, prefix)
            urls = {key: f"{'https' if certificate else 'http'}://{host}" for key, host in hosts.items()}
            yield Nginx(urls, {urls[key]: root for key, root in sites.items()}, prefix / "access.log")
        finally:
            process.terminate()
            process.wait()


def _wait_for_start(process: subprocess.Popen[bytes], prefix: Path) -> None:
    # nginx writes its pid once it listens. Asking it for a page instead would show in the log.
    deadline = time.monotonic() + 30
    while not (prefix / "nginx.pid").exists():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"nginx did not start: {(prefix / 'error.log').read_text()}")
        time.sleep(0.01)
