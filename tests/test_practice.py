"""The practice web and the test servers: every other test trusts what they say."""

import contextlib
import http.client
import socket
import ssl
import time
from urllib.parse import urljoin, urlsplit

import dns.message
import dns.query
import dns.rcode
import networkx
import pytest
from parsel import Selector

from practice import loopback
from practice.nginx import nginx
from practice.web import BENCHMARK, Shape, Web
from tests.support import Reply, page, wait_until
from tests.support.needs import need_program


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=10))


def ask(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read()


def get(url):
    with connect(url) as connection:
        return ask(connection, urlsplit(url).path)


def unserved(shape):
    return Web(shape, [f"site-{number}.test" for number in range(shape.sites)])


def test_the_seed_decides_the_web():
    first, again, other = (unserved(Shape(seed=seed)) for seed in (1, 1, 2))
    assert first.links == again.links != other.links
    assert first.body(2, 3) == again.body(2, 3) != other.body(2, 3)


def test_benchmark_pages_have_the_stated_size_and_links():
    body = unserved(BENCHMARK).body(7, 31)
    assert len(body) == 20_000
    assert len(set(Selector(body.decode()).css("a::attr(href)").getall())) == 50


@pytest.mark.parametrize("shape", [Shape(1, 1), Shape(1, 3, links=50), Shape(2, 4, links=1), Shape(3, 500)])
def test_every_page_is_a_few_links_from_its_home_page(shape):
    web = unserved(shape)
    graph = networkx.DiGraph(web.links)
    assert set(graph) == web.urls
    for home in web.seeds:
        site = graph.subgraph(url for url in graph if url.startswith(home))
        assert len(networkx.single_source_shortest_path_length(site, home, cutoff=4)) == shape.pages


def test_a_tenth_of_the_pages_hold_a_third_of_the_pagerank():
    ranks = networkx.pagerank(networkx.DiGraph(unserved(Shape(sites=20, pages=50)).links))
    assert sum(sorted(ranks.values())[-100:]) > 1 / 3


def test_the_served_web_has_the_stated_links_and_logs_requests(practice_web):
    web = practice_web(sites=3, pages=6, links=4)
    for url, targets in web.links.items():
        hrefs = Selector(get(url)[1].decode()).css("a::attr(href)").getall()
        assert [urljoin(url, href) for href in hrefs] == targets
    assert web.requested == list(web.links)


def test_five_thousand_sites_with_latency_and_keep_alive(practice_web):
    web = practice_web(sites=5000, latency=0.1)
    assert len(set(web.seeds)) == 5000
    start = time.monotonic()
    with connect(web.seeds[-1]) as connection:
        assert ask(connection, "/") == (200, web.body(4999, 0))
        assert ask(connection, "/nothing")[0] == 404
    assert time.monotonic() - start >= 0.2


def test_with_one_address_each_site_has_its_own_port(monkeypatch):
    monkeypatch.setattr(loopback, "has_many_addresses", lambda: False)
    hosts = Web.on_free_ports(Shape(sites=5)).hosts
    assert len(set(hosts)) == 5
    assert all(host.startswith("127.0.0.1:") for host in hosts)


def test_nginx_serves_the_written_web(tmp_path):
    need_program("nginx", "nginx-light")
    web = Web.on_free_ports(Shape(sites=2, pages=3))
    with nginx(web.write(tmp_path), charset="utf-8") as server:
        assert server.seeds == web.seeds
        assert get(web.url(1, 2)) == (200, web.body(1, 2))
        [hit] = wait_until(lambda: server.log)
        assert (hit.url, hit.status, hit.bytes) == (web.url(1, 2), 200, 2000)
    with pytest.raises(ConnectionRefusedError):
        get(web.seeds[0])


def test_the_manuals_are_served(manuals):
    for url, root in manuals.roots.items():
        assert get(url + "/") == (200, (root / "index.html").read_bytes())


def test_a_site_answers_as_programmed(serve):
    site = serve(
        {
            "/turns": [Reply(status=503), "well"],
            "/echo": lambda request: request.path,
            "/stream": Reply(iter([b"a", "b"]), delay=0.05),
            "/cut": Reply(raw=b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"),
        }
    )
    with connect(site.url) as connection:
        assert [ask(connection, "/turns")[0] for _ in range(3)] == [503, 200, 200]
        assert ask(connection, "/echo?x=1") == (200, b"/echo?x=1")
        assert ask(connection, "/stream") == (200, b"ab")
        assert ask(connection, "/robots.txt")[0] == 404
        with pytest.raises(http.client.IncompleteRead):
            ask(connection, "/cut")
    assert site.paths == ["/turns"] * 3 + ["/echo?x=1", "/stream", "/cut"]
    assert (site.peak, site.connections) == (1, 1)
    assert page() != page()


def test_a_site_stops_and_starts_on_its_port(serve):
    site = serve({"/": "up"})
    url = site.url + "/"
    site.stop()
    with pytest.raises(ConnectionRefusedError):
        get(url)
    site.start()
    assert get(url) == (200, b"up")


def test_the_proxy_forwards_and_tunnels(serve, proxy, ca):
    plain, secure = serve({"/": "plain"}), serve({"/": "secure"}, tls=True)
    with connect(proxy.url) as connection:
        assert ask(connection, plain.url + "/") == (200, b"plain")
        assert ask(connection, "http://unlisted.test/")[0] == 403
    context = ssl.create_default_context(cafile=ca.path)
    with contextlib.closing(
        http.client.HTTPSConnection(proxy.address, proxy.port, context=context)
    ) as tunnel:
        tunnel.set_tunnel(secure.address, secure.port)
        assert ask(tunnel, "/") == (200, b"secure")
    assert [request.method for request in proxy.log] == ["GET", "GET", "CONNECT"]


def test_a_plain_site_refuses_tls_at_once(serve):
    site = serve()
    with (
        socket.create_connection((site.address, site.port), timeout=10) as connection,
        pytest.raises((ssl.SSLError, ConnectionError)),
    ):
        ssl.create_default_context().wrap_socket(connection, server_hostname=site.address)


def test_the_nameserver_answers_as_programmed(nameserver):
    def look_up(name, kind):
        query = dns.message.make_query(name, kind)
        return dns.query.udp(query, nameserver.address, port=nameserver.port, timeout=10)

    nameserver.set("a.test", "127.0.0.9", "::1", ttl=7)
    assert look_up("a.test", "A").answer[0].to_text() == "a.test. 7 IN A 127.0.0.9"
    assert look_up("a.test", "AAAA").answer[0].to_text() == "a.test. 7 IN AAAA ::1"
    assert look_up("b.test", "A").rcode() == dns.rcode.NXDOMAIN
    assert len(nameserver.queries("a.test")) == 1


def test_commands_run_under_the_given_limits(opic):
    program = "import resource; print(resource.getrlimit(resource.RLIMIT_NOFILE))"
    assert opic.spawn("python", "-c", program, limits={"NOFILE": 99}).wait().stdout == "(99, 99)\n"
