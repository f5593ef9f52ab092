"""HTTP/2 and its fallback, TLS sessions, a host's addresses, and Scrapy's download signals and stats."""

import itertools
import json
import socket
import subprocess

import certifi
import pytest

from practice.loopback import bind
from practice.nginx import nginx
from tests.support import Reply, page
from tests.support.needs import need_program
from tests.support.server import Server, fresh_address

ONCE = {"RETRY_TIMES": 0, "OPIC_RETRY_DELAY": 0.05}


@pytest.fixture
def pages(tmp_path):
    need_program("nginx", "nginx-light")
    names = [f"{n}.html" for n in range(12)]
    (root := tmp_path / "site").mkdir()
    (root / "index.html").write_text(page(*names, "large.txt", "missing.html", "film.bin"))
    (root / "large.txt").write_text("A long text. " * 200_000)
    (root / "film.bin").write_bytes(bytes(3 << 20))
    for name in names:
        (root / name).write_text(page())
    return root


def test_http2_is_spoken_on_one_connection_a_site_and_archived(pages, ca, nameserver, opic, tmp_path):
    address = fresh_address()
    with nginx({address: pages}, certificate=ca.files("*.site.test"), http2=True) as server:
        port = server.urls[address].rpartition(":")[2]
        sites = [f"https://{name}.site.test:{port}" for name in "ab"]  # one address and one certificate
        for name in "ab":
            nameserver.set(f"{name}.site.test", address)
        settings = ONCE | {"OPIC_DNS_SERVERS": nameserver.host, "CONCURRENT_REQUESTS_PER_DOMAIN": 4}
        opic.crawl(sites, settings, env=ca.env)
        log = server.log
        server.clear_log()
        opic.crawl(settings=settings, env=ca.env, mode="refresh")
        assert sum(hit.status == 304 for hit in server.log) >= 14
    assert {hit.protocol for hit in log} == {"HTTP/2.0"}
    assert len({hit.connection for hit in log}) == len({(hit.connection, hit.name) for hit in log}) == 2
    rows = opic.rows("--all")
    assert [rows[f"{sites[0]}/{name}"]["reason"] for name in ("missing.html", "film.bin")] == [
        "http_404",
        "type",
    ]
    assert opic.run("cat", sites[1] + "/large.txt").data == (pages / "large.txt").read_bytes()
    opic.run("export", "-o", archive := tmp_path / "pages.warc.gz")
    assert "digest pass" in opic.spawn("warcio", "check", "-v", archive).wait().stdout
    assert (pages / "3.html").read_text() in "".join(
        opic.spawn("warcio", "extract", "--payload", archive, entry["offset"]).wait().stdout
        for entry in opic.spawn("warcio", "index", archive).wait().json_lines()
        if entry["warc-type"] == "response" and entry["warc-target-uri"].endswith("/3.html")
    )


def test_a_server_that_retires_http2_connections_costs_no_try(pages, ca, opic):
    address = fresh_address()
    with nginx(
        {address: pages}, certificate=ca.files(address), http2=True, requests_a_connection=5
    ) as server:
        opic.crawl(server.seeds, ONCE | {"CONCURRENT_REQUESTS_PER_DOMAIN": 8}, env=ca.env)
    assert len(opic.rows()) == 14


def test_tls_sessions_are_resumed_on_many_sites(tmp_path, ca, nameserver, opic):
    need_program("nginx", "nginx-light")
    (tmp_path / "index.html").write_text(page())
    address, names = fresh_address(), [f"s{n}.site.test" for n in range(60)]
    for name in names:
        nameserver.set(name, address)
    with nginx({address: tmp_path}, certificate=ca.files("*.site.test"), requests_a_connection=1) as server:
        port = server.urls[address].rpartition(":")[2]
        opic.crawl(
            [f"https://{name}:{port}/" for name in names], {"OPIC_DNS_SERVERS": nameserver.host}, env=ca.env
        )
        assert sorted(hit.name for hit in server.log if not hit.resumed) == sorted(names)
        assert len(server.log) == 3 * len(names)


def test_a_site_whose_http2_is_broken_is_asked_in_http1_after_its_delay(serve, ca, opic):
    context = ca.context(address := fresh_address())
    context.set_alpn_protocols(["h2", "http/1.1"])  # and yet it speaks only the latter
    site = serve({"/": page("/a"), "/a": page()}, tls=context, address=address)
    opic.crawl(site.url, ONCE | {"DOWNLOAD_DELAY": 0.3}, env=ca.env, sitemaps=False)
    assert [hit.path for hit in site.log] == ["*", "/robots.txt", "/", "/a"]
    assert all(after.start - before.start > 0.29 for before, after in itertools.pairwise(site.log))


def test_the_next_address_of_a_host_is_tried(serve, nameserver, opic):
    site = serve({"/": page()})
    with bind(dead := fresh_address(), site.port):
        nameserver.set("twice.test", dead, site.address)
        opic.crawl(f"http://twice.test:{site.port}/", ONCE | {"OPIC_DNS_SERVERS": nameserver.host})
    assert site.paths == ["/"]


def test_authorities_in_a_folder_count_beside_those_in_a_file(serve, ca, opic, tmp_path):
    (tmp_path / "ca.pem").write_bytes(ca.path.read_bytes())
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    site = serve({"/": page()}, tls=True)
    opic.crawl(site.url, ONCE, env={"SSL_CERT_FILE": certifi.where(), "SSL_CERT_DIR": tmp_path})
    assert site.paths == ["/"]


def test_tls_is_logged_on_request(serve, ca, opic, tmp_path):
    settings = {"LOG_LEVEL": "DEBUG", "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING": True}
    env = ca.env | {"SSLKEYLOGFILE": tmp_path / "keys"}
    result = opic.crawl(serve({"/": page()}, tls=True).url, settings, env=env, preloaded=False)
    assert "using TLSv1.3" in result.stderr and "CLIENT_TRAFFIC_SECRET" in (tmp_path / "keys").read_text()


class OldGreeter(Server):
    """Begins a TLS 1.2 handshake without the extension of RFC 5746, and keeps the client's answer."""

    answers = ()

    def handle(self, connection):
        connection.recv(1 << 16)
        hello = b"\x03\x03" + bytes(32) + b"\x00\x00\x2f\x00"
        connection.sendall(b"\x16\x03\x03\x00\x2a\x02\x00\x00\x26" + hello)
        connection.shutdown(socket.SHUT_WR)
        self.answers += (connection.recv(99),)


def test_a_server_without_secure_renegotiation_is_not_turned_down(opic):
    handshake_failure = b"\x02\x28"
    with OldGreeter() as server:
        opic.crawl(f"https://{server.address}:{server.port}/", ONCE, check=False)
    assert server.answers and not any(answer.endswith(handshake_failure) for answer in server.answers)


LISTENER = """
import json
from scrapy import signals
from scrapy.exceptions import IgnoreRequest, StopDownload

class Listener:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.stats, self.heard = crawler.stats, {"bytes": {}, "lengths": {}, "scheduled": []}
        for name in "request_scheduled robots_parsed headers_received bytes_received spider_closed".split():
            crawler.signals.connect(getattr(self, name), getattr(signals, name))
        return self

    def request_scheduled(self, request, spider):
        self.heard["scheduled"].append(request.url)
        if request.url.endswith("/ignored"):
            raise IgnoreRequest

    def robots_parsed(self, robotparser, request):
        self.heard["secret"] = robotparser.allowed(request.url.replace("robots.txt", "secret"), "opic")

    def headers_received(self, headers, body_length, request, spider):
        self.heard["lengths"][request.url] = body_length
        if b"X-Stop" in headers:
            raise StopDownload(fail=headers[b"X-Stop"] == b"fail")

    def bytes_received(self, data, request, spider):
        self.heard["bytes"][request.url] = self.heard["bytes"].get(request.url, 0) + len(data)
        if b"stop here" in data:
            raise StopDownload(fail=False)

    def spider_closed(self):
        print(json.dumps(self.heard | {"stats": self.stats.get_stats()}, default=str))
"""


def test_scrapys_download_signals_and_stats(serve, opic, tmp_path):
    (tmp_path / "listener.py").write_text(LISTENER)
    stopped = {
        "/at-headers": Reply(page(), headers={"X-Stop": "fail"}),
        "/quietly": Reply(b"\x1f\x8b", headers={"X-Stop": "pass", "Content-Encoding": "gzip"}),
        "/endless": lambda _: Reply(itertools.repeat("stop here ")),
    }
    home = page(*stopped, "/ignored", "/secret")
    site = serve({"/": home, "/robots.txt": "# stop here\nUser-agent: *\nDisallow: /secret", **stopped})
    result = opic.crawl(site.url, {"EXTENSIONS": {"listener.Listener": 5}}, env={"PYTHONPATH": tmp_path})
    heard = json.loads(result.stdout)
    assert heard["lengths"][site.url + "/"] == heard["bytes"][site.url + "/"] == len(home)
    assert heard["secret"] is False and {site.url + path for path in site.paths} < set(heard["scheduled"])
    assert sorted(site.paths) == sorted(["/", *stopped])
    rows = opic.rows("--all")
    assert [rows[site.url + path]["reason"] for path in stopped] == ["download_stopped"] * 3
    assert list(opic.rows()) == [site.url + "/"]
    stats = heard["stats"]
    assert stats["downloader/request_count"] == len(site.log)
    assert stats["downloader/response_status_count/404"] == 1 and stats["downloader/response_bytes"] > len(
        home
    )


POSTER = r"""
class Poster:
    def process_request(self, request):
        if request.url.endswith("/form") and request.method == "GET":
            return request.replace(method="POST", body=b"a=\0&b", headers={"X-Empty": ""})
        if request.url.endswith("/split"):
            request.headers["X-Note"] = "a\r\nX-Injected: b"
"""


@pytest.mark.parametrize("is_known_to_be_odd", [False, True])
def test_a_post_goes_once_as_it_is_and_a_header_cannot_add_another(serve, opic, tmp_path, is_known_to_be_odd):
    (tmp_path / "poster.py").write_text(POSTER)
    odd = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nno colon\r\n\r\n"
    home = page("/form", "/split")
    site = serve({"/": Reply(raw=odd + home.encode()) if is_known_to_be_odd else home})
    site.routes["/form"] = Reply(raw=odd + page().encode())
    settings = ONCE | {"DOWNLOADER_MIDDLEWARES": {"poster.Poster": 5}}
    opic.crawl(site.url, settings, env={"PYTHONPATH": tmp_path})
    (post,) = (hit for hit in site.pages if hit.path != "/")
    assert (post.method, post.body, post.headers["X-Empty"]) == ("POST", b"a=\0&b", "")
    assert "Content-Type" not in post.headers
    rows = opic.rows("--all")
    assert rows[site.url + "/form"]["reason"] == (None if is_known_to_be_odd else "bad_response")
    assert rows[site.url + "/split"]["reason"] == "bad_header"
